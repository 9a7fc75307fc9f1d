"""Keirin's C++ library. Use it through the package `keirin`."""

from collections.abc import Callable, Mapping, Sequence
import enum
import os
import pathlib
from typing import Any, overload

import numpy
import numpy.typing


def version() -> str:
    """The library's version."""

class Type(enum.Enum):
    """The type of a tensor's elements."""

    f32 = 0

    f64 = 1

    bf16 = 2

    f16 = 3

    f8_e5m2 = 4

    f8_e4m3 = 5

    s64 = 6

    s32 = 7

    s8 = 8

    u8 = 9

    s4 = 10

    u4 = 11

    boolean = 12

    s16 = 13

    u16 = 14

    u32 = 15

    u64 = 16

f32: Type = Type.f32

f64: Type = Type.f64

bf16: Type = Type.bf16

f16: Type = Type.f16

f8_e5m2: Type = Type.f8_e5m2

f8_e4m3: Type = Type.f8_e4m3

s64: Type = Type.s64

s32: Type = Type.s32

s8: Type = Type.s8

u8: Type = Type.u8

s4: Type = Type.s4

u4: Type = Type.u4

boolean: Type = Type.boolean

s16: Type = Type.s16

u16: Type = Type.u16

u32: Type = Type.u32

u64: Type = Type.u64

class Role(enum.Enum):
    """The part that a tensor plays in an operation."""

    result = 0

    x = 1

    w = 2

    y = 3

    dy = 4

    x_scale = 5

    x_zero_point = 6

    w_scale = 7

    w_zero_point = 8

    indices = 9

    scale = 10

    shift = 11

    mean = 12

    variance = 13

    dscale = 14

    dshift = 15

    query = 16

    key = 17

    value = 18

    mask = 19

    key_length = 20

    log_sum_exp = 21

    dkey = 22

    dvalue = 23

    updates = 24

    count = 25

    boxes = 26

    scores = 27

    grid = 28

    dgrid = 29

    start = 30

    step = 31

    recurrence = 32

    bias = 33

    recurrence_bias = 34

    peepholes = 35

    lengths = 36

    initial_hidden = 37

    initial_cell = 38

    hidden = 39

    cell = 40

    dhidden = 41

    dcell = 42

    dw = 43

    drecurrence = 44

    dbias = 45

    drecurrence_bias = 46

    dpeepholes = 47

    dinitial_hidden = 48

    dinitial_cell = 49

    seed = 50

    zero_point = 51

    extra = 52

class OpKind(enum.Enum):
    """What a problem's operation is."""

    pointwise = 0

    conv = 1

    conv_data_gradient = 2

    conv_weight_gradient = 3

    matmul = 4

    pool = 5

    pool_gradient = 6

    softmax = 7

    softmax_gradient = 8

    norm = 9

    norm_gradient = 10

    reduce = 11

    resample = 12

    resample_gradient = 13

    concat = 14

    gather = 15

    attention = 16

    attention_gradient = 17

    interpolate = 18

    interpolate_gradient = 19

    grid_sample = 20

    grid_sample_gradient = 21

    roi_align = 22

    roi_align_gradient = 23

    pad = 24

    gather_elements = 25

    gather_coordinates = 26

    scatter = 27

    update_slice = 28

    top_k = 29

    arg_extreme = 30

    scan = 31

    nonzero = 32

    non_max_suppression = 33

    arange = 34

    recurrent = 35

    recurrent_gradient = 36

    real_fft = 37

    random_numbers = 38

    dynamic_quantize = 39

    local_norm = 40

    local_norm_gradient = 41

class Function(enum.Enum):
    """A function that `pointwise` applies."""

    relu = 0

    elu = 1

    tanh = 2

    logistic = 3

    exp = 4

    sqrt = 5

    log = 6

    square = 7

    abs = 8

    linear = 9

    pow = 10

    clip = 11

    clip_open = 12

    soft_relu = 13

    swish = 14

    mish = 15

    gelu_erf = 16

    gelu_tanh = 17

    hardsigmoid = 18

    hardswish = 19

    round = 20

    floor = 21

    trunc = 22

    sin = 23

    cos = 24

    tan = 25

    asin = 26

    acos = 27

    atan = 28

    sinh = 29

    cosh = 30

    asinh = 31

    acosh = 32

    atanh = 33

    expm1 = 34

    log1p = 35

    erf = 36

    convert = 37

    add = 38

    sub = 39

    mul = 40

    div = 41

    min = 42

    max = 43

    eq = 44

    ne = 45

    lt = 46

    le = 47

    gt = 48

    ge = 49

    power = 50

    atan2 = 51

    prelu = 52

    floor_div = 53

    remainder = 54

    trunc_div = 55

    fmod = 56

    shift_left = 57

    shift_right = 58

    bit_and = 59

    bit_or = 60

    bit_xor = 61

    select = 62

class Note(enum.Enum):
    """What to know of a candidate's numerics or cost."""

    winograd = 0

    tf32 = 1

    nondeterministic = 2

    reduced_precision = 3

    runtime_compiled = 4

    reference = 5

    drops_nan = 6

    saturates = 7

    byte_activations = 8

class Verdict(enum.Enum):
    """How a candidate fared in a race."""

    won = 0

    lost = 1

    dropped = 2

    disqualified = 3

    skipped = 4

class Access(enum.Enum):
    """What a kernel does with an operand."""

    read = 0

    constant = 1
    """Read, and the same on every run."""

    overwritten = 2
    """Read, and may be the result's own buffer."""

    written = 3

class ErrorCode(enum.Enum):
    """What kind of failure an Error is."""

    invalid_argument = 0

    unsupported = 1
    """No engine is left for a problem."""

    out_of_memory = 2

    device = 3

    plugin = 4

    store = 5

class PoolMode(enum.Enum):
    """
    An average divides by the taps in the input, in its padding too, or by all.
    """

    max = 0

    average = 1

    average_padded = 2

    average_window = 3

class ReduceMode(enum.Enum):
    """How elements combine. `power_sum` is the sum of |x| ** power."""

    sum = 0

    product = 1

    min = 2

    max = 3

    mean = 4

    power_sum = 5

class ResampleMode(enum.Enum):
    """How resampling interpolates."""

    nearest = 0

    linear = 1

    cubic = 2

class MathMode(enum.Enum):
    """The narrowest arithmetic allowed on f32 data."""

    strict = 0

    tf32 = 1

    bf16 = 2

    f16 = 3

    any = 4

class Accumulation(enum.Enum):
    """How wide partial sums must be."""

    strict = 0
    """At least f32, and exact s32 for integers."""

    relaxed = 1

class Effort(enum.Enum):
    """How hard planning looks for the fastest candidates."""

    heuristic = 0
    """The stored winner, else the first. Times nothing."""

    measure = 1
    """Races the best few candidates of each engine."""

    exhaustive = 2
    """Races all candidates."""

class LogLevel(enum.Enum):
    """How much a line of the log matters."""

    warning = 0

    info = 1

class TensorSpec:
    """A tensor whose layout is settled."""

    @property
    def type(self) -> Type: ...

    @property
    def dims(self) -> tuple[int, ...]: ...

    @property
    def strides(self) -> tuple[int, ...]:
        """In elements."""

    @property
    def alignment(self) -> int:
        """In bytes. 0 is the element's size."""

    def __repr__(self) -> str: ...

class Operand:
    """A tensor of a problem."""

    @property
    def role(self) -> Role: ...

    @property
    def spec(self) -> TensorSpec: ...

    @property
    def access(self) -> Access: ...

class Numerics:
    """What a plan may trade for speed."""

    def __init__(self, *, math: MathMode = MathMode.strict, accumulation: Accumulation = Accumulation.strict, deterministic: bool = False, byte_activations: bool = False) -> None:
        """
        A deterministic plan gives the same bits on every run, at every thread count. With
        `byte_activations`, a matmul by weights of up to 8 bits may round x to 8 bits.
        """

    @property
    def math(self) -> MathMode: ...

    @property
    def accumulation(self) -> Accumulation: ...

    @property
    def deterministic(self) -> bool: ...

    @property
    def byte_activations(self) -> bool: ...

    def __reduce__(self) -> tuple: ...

class Problem:
    """One piece of a graph that one kernel can do."""

    @staticmethod
    def parse(text: str) -> Problem:
        """Reads what `str` gives of a problem."""

    @property
    def kind(self) -> OpKind: ...

    @property
    def attributes(self) -> dict[str, Any]:
        """Of its operation, such as a softmax's axis."""

    @property
    def operands(self) -> list[Operand]:
        """In the order in which a kernel gets its arrays."""

    @property
    def numerics(self) -> Numerics: ...

    def __str__(self) -> str: ...

    def __hash__(self) -> int: ...

    def __eq__(self, other: object, /) -> bool: ...

class Size:
    """
    An integer that depends on the sizes of a Model's inputs. A fixed one is an int.

    `+ - * // %` give further sizes. A comparison answers for the call that is being traced,
    and inputs that answer otherwise get another graph. Any other use, such as `int(size)`,
    gives each value a graph of its own.
    """

    def __add__(self, arg: Any | None, /) -> Any: ...

    def __sub__(self, arg: Any | None, /) -> Any: ...

    def __mul__(self, arg: Any | None, /) -> Any: ...

    def __floordiv__(self, arg: Any | None, /) -> Any: ...

    def __mod__(self, arg: Any | None, /) -> Any: ...

    def __truediv__(self, arg: Any | None, /) -> Any: ...

    def __pow__(self, arg: Any | None, /) -> Any: ...

    def __lshift__(self, arg: Any | None, /) -> Any: ...

    def __rshift__(self, arg: Any | None, /) -> Any: ...

    def __and__(self, arg: Any | None, /) -> Any: ...

    def __or__(self, arg: Any | None, /) -> Any: ...

    def __xor__(self, arg: Any | None, /) -> Any: ...

    def __radd__(self, arg: Any | None, /) -> Any: ...

    def __rsub__(self, arg: Any | None, /) -> Any: ...

    def __rmul__(self, arg: Any | None, /) -> Any: ...

    def __rfloordiv__(self, arg: Any | None, /) -> Any: ...

    def __rmod__(self, arg: Any | None, /) -> Any: ...

    def __rtruediv__(self, arg: Any | None, /) -> Any: ...

    def __rpow__(self, arg: Any | None, /) -> Any: ...

    def __rlshift__(self, arg: Any | None, /) -> Any: ...

    def __rrshift__(self, arg: Any | None, /) -> Any: ...

    def __rand__(self, arg: Any | None, /) -> Any: ...

    def __ror__(self, arg: Any | None, /) -> Any: ...

    def __rxor__(self, arg: Any | None, /) -> Any: ...

    def __eq__(self, arg: Any | None, /) -> Any: ...

    def __ne__(self, arg: Any | None, /) -> Any: ...

    def __lt__(self, arg: Any | None, /) -> Any: ...

    def __le__(self, arg: Any | None, /) -> Any: ...

    def __gt__(self, arg: Any | None, /) -> Any: ...

    def __ge__(self, arg: Any | None, /) -> Any: ...

    def __index__(self) -> int: ...

    def __int__(self) -> int: ...

    def __hash__(self) -> int: ...

    def __bool__(self) -> bool: ...

    def __neg__(self) -> Size | int: ...

    def __abs__(self) -> Size | int: ...

    @property
    def hint(self) -> int:
        """
        The value in the call that is being traced. Reading it records nothing.
        """

    def __repr__(self) -> str: ...

class Layout:
    """How a tensor lies in memory. Dimensions are always in logical order."""

    def strides_for(self, dims: Sequence[int]) -> tuple[int, ...]:
        """In elements."""

    def __repr__(self) -> str: ...

row_major: Layout = ...

channels_first: Layout = ...

channels_last: Layout = ...

any_layout: Layout = ...

def ordered(axes: Sequence[int]) -> Layout:
    """Dense, with the axes from outermost to innermost."""

def strided(strides: Sequence[int]) -> Layout:
    """In elements. An input may have zeros."""

class Tensor:
    """A tensor of a graph. It keeps the graph alive."""

    @property
    def name(self) -> str: ...

    @property
    def type(self) -> Type: ...

    @property
    def shape(self) -> tuple[Size | int, ...]:
        """In a Model's graph, its sizes may be symbolic."""

    @property
    def dims(self) -> tuple[int, ...]:
        """
        In a Model's graph this fixes the shape, so other sizes need another graph.
        """

    @property
    def rank(self) -> int: ...

    def __repr__(self) -> str: ...

    @overload
    def __pow__(self, arg: int | int | float, /) -> Tensor: ...

    @overload
    def __pow__(self, arg: Tensor, /) -> Tensor: ...

    @overload
    def __add__(self, arg: Tensor, /) -> Tensor: ...

    @overload
    def __add__(self, arg: int | int | float, /) -> Tensor: ...

    @overload
    def __add__(self, arg: Size, /) -> Tensor: ...

    @overload
    def __radd__(self, arg: int | int | float, /) -> Tensor: ...

    @overload
    def __radd__(self, arg: Size, /) -> Tensor: ...

    @overload
    def __sub__(self, arg: Tensor, /) -> Tensor: ...

    @overload
    def __sub__(self, arg: int | int | float, /) -> Tensor: ...

    @overload
    def __sub__(self, arg: Size, /) -> Tensor: ...

    @overload
    def __rsub__(self, arg: int | int | float, /) -> Tensor: ...

    @overload
    def __rsub__(self, arg: Size, /) -> Tensor: ...

    @overload
    def __mul__(self, arg: Tensor, /) -> Tensor: ...

    @overload
    def __mul__(self, arg: int | int | float, /) -> Tensor: ...

    @overload
    def __mul__(self, arg: Size, /) -> Tensor: ...

    @overload
    def __rmul__(self, arg: int | int | float, /) -> Tensor: ...

    @overload
    def __rmul__(self, arg: Size, /) -> Tensor: ...

    @overload
    def __truediv__(self, arg: Tensor, /) -> Tensor: ...

    @overload
    def __truediv__(self, arg: int | int | float, /) -> Tensor: ...

    @overload
    def __truediv__(self, arg: Size, /) -> Tensor: ...

    @overload
    def __rtruediv__(self, arg: int | int | float, /) -> Tensor: ...

    @overload
    def __rtruediv__(self, arg: Size, /) -> Tensor: ...

    @overload
    def __floordiv__(self, arg: Tensor, /) -> Tensor: ...

    @overload
    def __floordiv__(self, arg: int | int | float, /) -> Tensor: ...

    @overload
    def __floordiv__(self, arg: Size, /) -> Tensor: ...

    @overload
    def __rfloordiv__(self, arg: int | int | float, /) -> Tensor: ...

    @overload
    def __rfloordiv__(self, arg: Size, /) -> Tensor: ...

    @overload
    def __mod__(self, arg: Tensor, /) -> Tensor: ...

    @overload
    def __mod__(self, arg: int | int | float, /) -> Tensor: ...

    @overload
    def __mod__(self, arg: Size, /) -> Tensor: ...

    @overload
    def __rmod__(self, arg: int | int | float, /) -> Tensor: ...

    @overload
    def __rmod__(self, arg: Size, /) -> Tensor: ...

    @overload
    def __lshift__(self, arg: Tensor, /) -> Tensor: ...

    @overload
    def __lshift__(self, arg: int | int | float, /) -> Tensor: ...

    @overload
    def __lshift__(self, arg: Size, /) -> Tensor: ...

    @overload
    def __rlshift__(self, arg: int | int | float, /) -> Tensor: ...

    @overload
    def __rlshift__(self, arg: Size, /) -> Tensor: ...

    @overload
    def __rshift__(self, arg: Tensor, /) -> Tensor: ...

    @overload
    def __rshift__(self, arg: int | int | float, /) -> Tensor: ...

    @overload
    def __rshift__(self, arg: Size, /) -> Tensor: ...

    @overload
    def __rrshift__(self, arg: int | int | float, /) -> Tensor: ...

    @overload
    def __rrshift__(self, arg: Size, /) -> Tensor: ...

    @overload
    def __and__(self, arg: Tensor, /) -> Tensor: ...

    @overload
    def __and__(self, arg: int | int | float, /) -> Tensor: ...

    @overload
    def __and__(self, arg: Size, /) -> Tensor: ...

    @overload
    def __rand__(self, arg: int | int | float, /) -> Tensor: ...

    @overload
    def __rand__(self, arg: Size, /) -> Tensor: ...

    @overload
    def __or__(self, arg: Tensor, /) -> Tensor: ...

    @overload
    def __or__(self, arg: int | int | float, /) -> Tensor: ...

    @overload
    def __or__(self, arg: Size, /) -> Tensor: ...

    @overload
    def __ror__(self, arg: int | int | float, /) -> Tensor: ...

    @overload
    def __ror__(self, arg: Size, /) -> Tensor: ...

    @overload
    def __xor__(self, arg: Tensor, /) -> Tensor: ...

    @overload
    def __xor__(self, arg: int | int | float, /) -> Tensor: ...

    @overload
    def __xor__(self, arg: Size, /) -> Tensor: ...

    @overload
    def __rxor__(self, arg: int | int | float, /) -> Tensor: ...

    @overload
    def __rxor__(self, arg: Size, /) -> Tensor: ...

    @overload
    def __lt__(self, arg: Tensor, /) -> Tensor: ...

    @overload
    def __lt__(self, arg: int | int | float, /) -> Tensor: ...

    @overload
    def __lt__(self, arg: Size, /) -> Tensor: ...

    @overload
    def __le__(self, arg: Tensor, /) -> Tensor: ...

    @overload
    def __le__(self, arg: int | int | float, /) -> Tensor: ...

    @overload
    def __le__(self, arg: Size, /) -> Tensor: ...

    @overload
    def __gt__(self, arg: Tensor, /) -> Tensor: ...

    @overload
    def __gt__(self, arg: int | int | float, /) -> Tensor: ...

    @overload
    def __gt__(self, arg: Size, /) -> Tensor: ...

    @overload
    def __ge__(self, arg: Tensor, /) -> Tensor: ...

    @overload
    def __ge__(self, arg: int | int | float, /) -> Tensor: ...

    @overload
    def __ge__(self, arg: Size, /) -> Tensor: ...

    def __rpow__(self, arg: int | int | float, /) -> Tensor: ...

    def __matmul__(self, arg: Tensor, /) -> Tensor: ...

    def __invert__(self) -> Tensor: ...

    def __abs__(self) -> Tensor: ...

    def __neg__(self) -> Tensor: ...

    __array_ufunc__: None = None

class Constant:
    """Immutable data. Graphs that share one share its packed forms too."""

    def __init__(self, array: object, copy: bool = True) -> None:
        """
        Without `copy` the array is borrowed, and must not change while anything uses it.
        """

    @staticmethod
    def packed(array: object, type: Type, dims: Sequence[int], copy: bool = True) -> Constant:
        """
        Of s4 or u4, from a row of u8 that holds two elements a byte, low half first.
        """

    @property
    def type(self) -> Type: ...

    @property
    def dims(self) -> tuple[int, ...]: ...

    @property
    def strides(self) -> tuple[int, ...]:
        """In elements."""

class Seed:
    """A tensor of which to take gradients."""

    def __init__(self, of: Tensor, gradient: Tensor | None = None) -> None:
        """`gradient` flows into it. By default it is all ones, as for a loss."""

class Graph:
    """Tensors and the operations between them."""

    def __init__(self) -> None: ...

    def input(self, name: str, type: Type, dims: Sequence[int], layout: Layout = row_major, *, alignment: int = 0) -> Tensor:
        """Adds an input. `alignment` is a promise, in bytes, that runs check."""

    def output(self, name: str, value: Tensor, layout: Layout | None = None, *, alignment: int = 0, alias: Tensor | None = None) -> Tensor:
        """
        Makes `value` an output, and returns the tensor to bind its array to.

        Without a layout it is channels-last if it is an image computed from channels-last
        inputs, else row-major. `alias` is an input that may be bound to the same array.
        """

    @overload
    def constant(self, name: str, data: Constant) -> Tensor:
        """Adds a constant."""

    @overload
    def constant(self, name: str, data: object) -> Tensor:
        """Adds a copy of an array as a constant."""

    def gradients(self, seeds: Sequence[Seed], tensors: Sequence[Tensor]) -> list[Tensor]:
        """
        Adds the gradient of the seeds with respect to each of `tensors`, and returns those.
        """

class Trace:
    """A Model's graph while its tracer builds it. Afterwards any use raises."""

    @overload
    def constant(self, name: str, data: Constant) -> Tensor:
        """Adds a constant."""

    @overload
    def constant(self, name: str, data: object) -> Tensor:
        """Adds a copy of an array as a constant."""

    def gradients(self, seeds: Sequence[Seed], tensors: Sequence[Tensor]) -> list[Tensor]:
        """
        Adds the gradient of the seeds with respect to each of `tensors`, and returns those.
        """

    @property
    def inputs(self) -> list[Tensor]:
        """In the order in which the model declares them."""

    def tensor_of(self, sizes: Sequence[Size | int]) -> Tensor:
        """An s64 vector that holds these sizes."""

    def sizes_in(self, tensor: Tensor) -> list[Size | int]:
        """
        The elements of a small tensor of integers, in row-major order.

        It may be computed from constants, `tensor_of` and small inputs. Each new value of
        such an input then gets a plan.
        """

    def numbers_in(self, tensor: Tensor) -> list[float]:
        """`sizes_in` for any type, but each new value gets another graph."""

    def constant_in(self, tensor: Tensor) -> float | None:
        """
        The value of a tensor of one element, if that is the same in every call.
        """

class Causal(enum.Enum):
    """Which corner of the scores the diagonal of a causal mask meets."""

    none = 0

    top_left = 1

    bottom_right = 2

class UndefinedSoftmax(enum.Enum):
    """What a query gives when its softmax is not defined."""

    zero_if_unseen = 0

    nan = 1

    zero = 2

class AttentionResult:
    """With what the gradient needs."""

    def __init__(self, y: Tensor, log_sum_exp: Tensor) -> None: ...

    @property
    def y(self) -> Tensor: ...

    @property
    def log_sum_exp(self) -> Tensor: ...

class AttentionGradients:
    """With respect to the arguments."""

    @property
    def dquery(self) -> Tensor: ...

    @property
    def dkey(self) -> Tensor: ...

    @property
    def dvalue(self) -> Tensor: ...

def attention(query: Tensor, key: Tensor, value: Tensor, *, scale: float | None = None, causal: Causal = Causal.none, mask: Tensor | None = None, key_length: Tensor | None = None) -> AttentionResult:
    """
    Of query [B, H, Sq, D], key [B, Hkv, Sk, D] and value [B, Hkv, Sk, Dv].

    `scale` is 1 / sqrt(D) by default. `mask` is booleans that are true for the keys that
    a query sees, or numbers to add to the scores. `key_length`, s32 [B] or [1], says how many
    keys are valid in a run.
    """

def attention_gradient(query: Tensor, key: Tensor, value: Tensor, forward: AttentionResult, dy: Tensor, *, scale: float | None = None, causal: Causal = Causal.none, mask: Tensor | None = None, key_length: Tensor | None = None) -> AttentionGradients:
    """From the forward pass's result."""

def conv(x: Tensor, w: Tensor, *, stride: Sequence[int] = (), dilation: Sequence[int] = (), padding: Sequence[int] = (), padding_end: Sequence[int] = (), groups: int = 1, bias: Tensor | None = None) -> Tensor:
    """
    Convolves x with w [outputs, inputs / groups, taps...].

    A list has one entry for each spatial axis. `padding_end` is `padding` by default.
    """

def conv_transposed(x: Tensor, w: Tensor, size: Sequence[Size | int] = (), *, stride: Sequence[int] = (), dilation: Sequence[int] = (), padding: Sequence[int] = (), padding_end: Sequence[int] = (), groups: int = 1, bias: Tensor | None = None) -> Tensor:
    """
    The gradient with respect to a convolution's input, where x is that of its result.

    `size` is the result's spatial dimensions, by default the smallest that fit.
    """

def conv_weight_gradient(x: Tensor, dy: Tensor, w_dims: Sequence[int], *, stride: Sequence[int] = (), dilation: Sequence[int] = (), padding: Sequence[int] = (), padding_end: Sequence[int] = (), groups: int = 1, bias: Tensor | None = None) -> Tensor:
    """The gradient with respect to a convolution's weights."""

def matmul(x: Tensor, w: Tensor, *, byte_activations: bool = False) -> Tensor:
    """
    Of rank 2 or more. Batch dimensions broadcast.

    `byte_activations` is as in `Numerics`, for this product alone.
    """

class QuantizedBytes:
    """u8, with a scalar scale and zero point."""

    @property
    def values(self) -> Tensor: ...

    @property
    def scale(self) -> Tensor: ...

    @property
    def zero_point(self) -> Tensor: ...

def quantize_dynamically(x: Tensor) -> QuantizedBytes:
    """The 255 steps of u8 span x's range in this run, widened to include 0."""

class Indexing(enum.Enum):
    """Which gather a scatter undoes."""

    slices = 0

    elements = 1

    coordinates = 2

class ScatterMode(enum.Enum):
    """What a scatter makes of an element and its updates."""

    replace = 0

    sum = 1

    product = 2

    min = 3

    max = 4

    mean = 5

def gather(x: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
    """x's slices along `axis`, whose place the axes of `indices` take."""

def gather_elements(x: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
    """
    Each index picks one element along `axis`. The result is shaped like the indices.
    """

def gather_coordinates(x: Tensor, indices: Tensor, batch_axes: int = 0) -> Tensor:
    """
    The last axis of the indices has a slice's coordinates along x's axes after the batch's.
    """

def scatter(x: Tensor, indices: Tensor, updates: Tensor, indexing: Indexing = Indexing.slices, axis: int = 0, mode: ScatterMode = ScatterMode.replace) -> Tensor:
    """
    x, with the updates put where a gather would have found them, in their order.
    """

def update_slice(x: Tensor, updates: Tensor, start: Tensor, axis: int) -> Tensor:
    """
    x, with the updates in place of its slice from `start` on. As an output that aliases x, it writes only that slice.
    """

def local_norm(x: Tensor, size: int = 5, alpha: float = 0.0001, beta: float = 0.75, bias: float = 1.0, within_channel: bool = False) -> Tensor:
    """x / (bias + alpha * the mean square over a window) ** beta."""

def local_norm_gradient(x: Tensor, dy: Tensor, size: int = 5, alpha: float = 0.0001, beta: float = 0.75, bias: float = 1.0, within_channel: bool = False) -> Tensor:
    """With respect to x."""

class NormKind:
    """Which elements share a norm's statistics."""

    def __init__(self, family: NormKind.Family, count: int = 1) -> None:
        """`count` is the trailing axes of layer and RMS norm, or the groups."""

    class Family(enum.Enum):
        layer = 0

        rms = 1

        batch = 2

        group = 3

class NormResult:
    """A norm's result, and its statistics."""

    @property
    def y(self) -> Tensor: ...

    @property
    def mean(self) -> Tensor | None:
        """RMS norm has none."""

    @property
    def variance(self) -> Tensor:
        """Biased. For RMS norm, the mean square."""

class NormGradients:
    """With respect to a norm's arguments."""

    @property
    def dx(self) -> Tensor: ...

    @property
    def dscale(self) -> Tensor: ...

    @property
    def dshift(self) -> Tensor: ...

def norm(x: Tensor, kind: NormKind, *, scale: Tensor | None = None, shift: Tensor | None = None, epsilon: float = 1e-05, mean: Tensor | None = None, variance: Tensor | None = None) -> NormResult:
    """Any norm. `mean` and `variance` give the statistics."""

def layer_norm(x: Tensor, *, scale: Tensor | None = None, shift: Tensor | None = None, epsilon: float = 1e-05, mean: Tensor | None = None, variance: Tensor | None = None) -> Tensor:
    """Layer norm."""

def rms_norm(x: Tensor, *, scale: Tensor | None = None, shift: Tensor | None = None, epsilon: float = 1e-05, mean: Tensor | None = None, variance: Tensor | None = None) -> Tensor:
    """RMS norm."""

def batch_norm(x: Tensor, *, scale: Tensor | None = None, shift: Tensor | None = None, epsilon: float = 1e-05, mean: Tensor | None = None, variance: Tensor | None = None) -> Tensor:
    """Batch norm. For inference, give `mean` and `variance`."""

def group_norm(x: Tensor, groups: int, *, scale: Tensor | None = None, shift: Tensor | None = None, epsilon: float = 1e-05, mean: Tensor | None = None, variance: Tensor | None = None) -> Tensor:
    """Group norm."""

def norm_gradient(x: Tensor, dy: Tensor, kind: NormKind, given_statistics: bool = False, *, scale: Tensor | None = None, shift: Tensor | None = None, epsilon: float = 1e-05, mean: Tensor | None = None, variance: Tensor | None = None) -> NormGradients:
    """
    Needs the forward pass's statistics. `given_statistics` says that they were given to it.
    """

class Form(enum.Enum):
    """
    What to compute of a function f: f(x), or its derivative from x or from f(x).
    """

    value = 0

    derivative = 1

    derivative_from_result = 2

@overload
def pointwise(function: Function, a: Tensor, b: Tensor | None = None, c: Tensor | None = None, *, alpha: float | None = None, beta: float | None = None, form: Form = Form.value) -> Tensor:
    """
    Applies a function of one to three arguments, which broadcast as in NumPy.

    `alpha` and `beta` default to the function's usual ones. `clip` needs both, and `pow`
    needs `beta`.
    """

@overload
def pointwise(function: Function, a: Tensor, b: int | int | float) -> Tensor:
    """A number takes the type of the tensor beside it."""

@overload
def pointwise(function: Function, a: int | int | float, b: Tensor) -> Tensor: ...

def relu(x: Tensor) -> Tensor:
    """max(x, 0)"""

def gelu(x: Tensor) -> Tensor:
    """The exact form, with erf."""

def linear(x: Tensor, factor: float, offset: float = -0.0) -> Tensor:
    """factor * x + offset"""

def select(condition: Tensor, yes: Tensor, no: Tensor) -> Tensor:
    """`yes` where the condition is not 0, else `no`."""

def convert(x: Tensor, type: Type) -> Tensor:
    """
    Floats round to nearest even, and saturate in an integer type. Integers wrap.
    """

def dequantize(x: Tensor, scale: Tensor | None = None, zero_point: Tensor | None = None) -> Tensor:
    """(x - zero_point) * scale, as f32."""

def quantize(x: Tensor, type: Type, scale: Tensor | None = None, zero_point: Tensor | None = None) -> Tensor:
    """round(x / scale) + zero_point, saturated to `type`."""

class PoolResult:
    """The maxima, and their positions in their windows."""

    @property
    def y(self) -> Tensor: ...

    @property
    def indices(self) -> Tensor: ...

def pool(x: Tensor, *, mode: PoolMode = PoolMode.max, window: Sequence[int], stride: Sequence[int] = (), dilation: Sequence[int] = (), padding: Sequence[int] = (), padding_end: Sequence[int] = (), ceil_mode: bool = False) -> Tensor:
    """By default `stride` is `window`, and `padding_end` is `padding`."""

def max_pool_with_indices(x: Tensor, *, mode: PoolMode = PoolMode.max, window: Sequence[int], stride: Sequence[int] = (), dilation: Sequence[int] = (), padding: Sequence[int] = (), padding_end: Sequence[int] = (), ceil_mode: bool = False) -> PoolResult:
    """Max pooling that also gives what its gradient needs."""

def pool_gradient(dy: Tensor, size: Sequence[Size | int], indices: Tensor | None = None, *, mode: PoolMode = PoolMode.max, window: Sequence[int], stride: Sequence[int] = (), dilation: Sequence[int] = (), padding: Sequence[int] = (), padding_end: Sequence[int] = (), ceil_mode: bool = False) -> Tensor:
    """
    `size` is the forward input's spatial dimensions. Max pooling needs its indices.
    """

def resample(x: Tensor, size: Sequence[Size | int], mode: ResampleMode) -> Tensor:
    """Resizes the spatial axes to `size`, with half-pixel centres."""

def resample_gradient(dy: Tensor, size: Sequence[Size | int], mode: ResampleMode) -> Tensor:
    """`size` is the forward input's spatial dimensions."""

class Distribution(enum.Enum):
    """Uniform in [0, 1), or standard normal."""

    uniform = 0

    normal = 1

def random_numbers(seed: Tensor, dims: Sequence[Size | int], distribution: Distribution = Distribution.uniform) -> Tensor:
    """
    f32. The seed is two integers, a key and a stream, and decides every number.
    """

class PadMode(enum.Enum):
    """What padding is filled with."""

    constant = 0

    edge = 1

    reflect = 2

    wrap = 3

def concat(parts: Sequence[Tensor], axis: int) -> Tensor:
    """Joins tensors along an axis."""

def pad(x: Tensor, before: Sequence[Size | int], after: Sequence[Size | int] = (), mode: PadMode = PadMode.constant, value: int | int | float = 0.0) -> Tensor:
    """
    A list has one entry for each axis; a negative one crops. `after` is `before` by default.
    """

def reshape(x: Tensor, dims: Sequence[Size | int]) -> Tensor:
    """The same elements, in row-major order."""

def transpose(x: Tensor, axes: Sequence[int]) -> Tensor:
    """Axis i of the result is `axes[i]` of x."""

def slice(x: Tensor, axis: int, begin: Size | int, end: Size | int, step: int = 1) -> Tensor:
    """Elements `begin` up to but not including `end`, every `step`th."""

def split(x: Tensor, axis: int, sizes: Sequence[int]) -> list[Tensor]:
    """Consecutive slices of these sizes, which add up to the axis."""

def broadcast(x: Tensor, dims: Sequence[Size | int]) -> Tensor:
    """Repeats x, as in NumPy."""

class BlockedLayout:
    """How a tensor is stored in blocks. nChw16c is BlockedLayout([(1, 16)])."""

    def __init__(self, blocks: Sequence[tuple[int, int]], order: Sequence[int] = ()) -> None:
        """
        Each block is an axis and a size, the innermost last. `order` is that of the outer axes.
        """

    def stored_dims(self, dims: Sequence[Size | int]) -> tuple[Size | int, ...]: ...

def to_blocked(x: Tensor, layout: BlockedLayout) -> Tensor:
    """The stored form, padded with zeros."""

def from_blocked(stored: Tensor, layout: BlockedLayout, dims: Sequence[Size | int]) -> Tensor:
    """The tensor of these dimensions that `stored` holds."""

class Cell(enum.Enum):
    """What a recurrent layer computes in each step."""

    plain = 0

    gru = 1

    gru_reset_product = 2

    lstm = 3

class Direction(enum.Enum):
    """Which way a recurrent layer reads a sequence."""

    forward = 0

    reverse = 1

    both = 2

class RecurrentResult:
    """Each step's output, and the last states."""

    @property
    def y(self) -> Tensor: ...

    @property
    def hidden(self) -> Tensor: ...

    @property
    def cell(self) -> Tensor | None: ...

def recurrent(x: Tensor, w: Tensor, recurrence: Tensor, *, cell: Cell = Cell.lstm, direction: Direction = Direction.forward, gate_activation: Function = Function.logistic, activation: Function = Function.tanh, output_activation: Function = Function.tanh, clip: float | None = None, coupled_gates: bool = False, bias: Tensor | None = None, recurrence_bias: Tensor | None = None, peepholes: Tensor | None = None, lengths: Tensor | None = None, initial_hidden: Tensor | None = None, initial_cell: Tensor | None = None) -> RecurrentResult:
    """
    An RNN, GRU or LSTM layer with D directions, G gates in PyTorch's order and H units.

    x [T, B, I], w [D, G * H, I] and recurrence [D, G * H, H] give y [T, B, D * H]. The biases
    are [D, G * H], the peepholes [D, 3 * H], the lengths s32 [B] and the states [D, B, H].
    """

class SoftmaxForm(enum.Enum):
    """With `inf_as_zero`, a row of -inf gives zeros, not NaN."""

    plain = 0

    log = 1

    inf_as_zero = 2

def softmax(x: Tensor, axis: int = -1, form: SoftmaxForm = SoftmaxForm.plain) -> Tensor:
    """Along one axis."""

def softmax_gradient(y: Tensor, dy: Tensor, axis: int = -1, form: SoftmaxForm = SoftmaxForm.plain) -> Tensor:
    """From the softmax's result y and its gradient."""

def reduce(x: Tensor, mode: ReduceMode, axes: Sequence[int], power: float = 2.0) -> Tensor:
    """
    Keeps the rank, with 1 along the axes. With no axes, each element is reduced alone.
    """

class Coordinates(enum.Enum):
    """Where outputs lie among the inputs."""

    half_pixel = 0

    half_pixel_symmetric = 1

    pytorch_half_pixel = 2

    half_pixel_edge = 3

    asymmetric = 4

    align_corners = 5

class Rounding(enum.Enum):
    """Which input `nearest` reads."""

    half_up = 0

    half_down = 1

    floor = 2

    ceil = 3

class GridPadding(enum.Enum):
    """What grid sampling finds outside the image."""

    zeros = 0

    border = 1

    reflection = 2

def interpolate(x: Tensor, size: Sequence[Size | int], *, mode: ResampleMode = ResampleMode.linear, coordinates: Coordinates = Coordinates.half_pixel, rounding: Rounding = Rounding.half_up, scales: Sequence[float] = (), region: Sequence[float] = (), cubic_coefficient: float = -0.75, antialias: bool = False, exclude_outside: bool = False) -> Tensor:
    """
    Resizes the spatial axes to `size`. By default each scale is outputs / inputs.
    """

def grid_sample(x: Tensor, grid: Tensor, *, mode: ResampleMode = ResampleMode.linear, padding: GridPadding = GridPadding.zeros, align_corners: bool = False) -> Tensor:
    """Samples `x` at points (x, y, z), for which the image spans -1 to 1."""

def roi_align(x: Tensor, boxes: Tensor, indices: Tensor, *, size: Sequence[int], mode: PoolMode = PoolMode.average, samples: int = 0, scale: float = 1.0, aligned: bool = True) -> Tensor:
    """
    Pools each box (x1, y1, x2, y2), of the image that its index names, into `size` bins.
    """

class Sorted:
    """Values, and the s64 position that each had along the axis."""

    @property
    def values(self) -> Tensor: ...

    @property
    def indices(self) -> Tensor: ...

def top_k(x: Tensor, k: Size | int, axis: int = -1, largest: bool = True) -> Sorted:
    """
    Best first. A NaN is larger than any number, and equal elements keep their order.
    """

def sort(x: Tensor, axis: int = -1, descending: bool = False) -> Sorted:
    """A stable sort, in which a NaN is larger than any number."""

def argmax(x: Tensor, axis: int = -1, last: bool = False) -> Tensor:
    """
    Keeps the axis, with one entry. A NaN wins, and of equal elements the first or the `last`.
    """

def argmin(x: Tensor, axis: int = -1, last: bool = False) -> Tensor:
    """
    Keeps the axis, with one entry. A NaN wins, and of equal elements the first or the `last`.
    """

class Found:
    """A list in s64, whose rows from `count` on hold -1."""

    @property
    def rows(self) -> Tensor: ...

    @property
    def count(self) -> Tensor: ...

def nonzero(x: Tensor, capacity: Size | int | None = None) -> Found:
    """
    A row of coordinates for each element that is not 0. By default there is room for all elements. The count includes those that had no room.
    """

def non_max_suppression(boxes: Tensor, scores: Tensor, *, most_per_class: int, iou_threshold: float, score_threshold: float = -float('inf'), centred: bool = False) -> Found:
    """
    From boxes [B, N, 4] and scores [B, C, N], a row (batch, class, box) for each box that is kept. A box is two opposite corners, or with `centred` its centre and its size.
    """

def scan(x: Tensor, mode: ReduceMode = ReduceMode.sum, axis: int = 0, exclusive: bool = False, reverse: bool = False) -> Tensor:
    """Running sums or products. Those of integers are s64."""

def arange(start: Tensor, step: Tensor, count: Size | int) -> Tensor:
    """
    Element i is start + i * step. It is made in each run, so no plan holds it.
    """

def triangular_mask(diagonal: Tensor, rows: Size | int, columns: Size | int, upper: bool = False) -> Tensor:
    """
    True where column - row is at most `diagonal`, or with `upper` at least that.
    """

def rfft(x: Tensor) -> Tensor:
    """
    The Fourier transform of real rows: [..., length] gives [..., length // 2 + 1, 2].
    """

def irfft(spectrum: Tensor, length: int) -> Tensor:
    """The inverse of `rfft`, which gives rows of this length."""

class Kernel:
    """What an engine builds for one problem."""

    def __init__(self, run: Callable[..., object]) -> None:
        """
        `run` gets a NumPy array for each operand, in order, and writes those of the outputs.
        They are views of memory that is not theirs, so it must not keep them.
        """

class Engine:
    """One way to solve some problems."""

    def __init__(self, name: str, ops: Sequence[OpKind], build: Callable[[Problem], Kernel], *, needs: Mapping[str, Callable[[Problem], bool]] | None = None, priority: int = 100, version: str = '1', notes: Sequence[Note] = ()) -> None:
        """
        An engine for the CPU. It gets no problem with an epilogue or quantised operands.

        `needs` names the conditions without which it refuses. The highest priority wins.
        Change `version` when stored timings become stale.
        """

    @property
    def name(self) -> str: ...

    @property
    def version(self) -> str: ...

    @property
    def device(self) -> str:
        """The kind that it runs on."""

    @property
    def ops(self) -> list[OpKind]: ...

    @property
    def notes(self) -> list[Note]: ...

    def __repr__(self) -> str: ...

class Progress:
    """Where a race stands."""

    @property
    def problem(self) -> Problem: ...

    @property
    def piece(self) -> int:
        """Counted from 0."""

    @property
    def pieces(self) -> int: ...

    @property
    def round(self) -> int:
        """Candidates are built in round 0, and then timed."""

    @property
    def tag(self) -> str:
        """Of the candidate that is next."""

class Tuning:
    """How to race. The limits hold for a whole plan."""

    def __init__(self, *, deadline: float | None = None, memory_limit: int = 2147483648, cold_cache: bool = False, progress: Callable[[Progress], bool | None] | None = None) -> None:
        """
        After `deadline` seconds, or when `progress` returns False, the race under way ends
        with its best so far, and no other starts.
        """

    def __reduce__(self) -> tuple: ...

class Measurement:
    """How one candidate did in a race."""

    @property
    def tag(self) -> str: ...

    @property
    def version(self) -> str:
        """Of its engine."""

    @property
    def threads(self) -> int: ...

    @property
    def verdict(self) -> Verdict: ...

    @property
    def seconds(self) -> float:
        """Of a run in its best round. 0 if it has none."""

    @property
    def spread(self) -> float:
        """How far its lower quartile lies above, as a share."""

    @property
    def workspace_bytes(self) -> int: ...

    @property
    def reason(self) -> str:
        """Why it was disqualified or skipped."""

class Race:
    """Candidates for one problem, timed against each other."""

    @property
    def problem(self) -> str:
        """As text, which `Problem.parse` reads."""

    @property
    def device(self) -> str: ...

    @property
    def threads(self) -> int: ...

    @property
    def cold_cache(self) -> bool: ...

    @property
    def time(self) -> int:
        """When it was run, in seconds since 1970."""

    @property
    def measurements(self) -> list[Measurement]:
        """In the heuristic's order."""

class Store:
    """A file of races, which many processes may use at once."""

    def __init__(self, path: str | os.PathLike, read_only: bool = False) -> None:
        """A missing file is an empty store, and only `merge` creates one."""

    @staticmethod
    def default_path() -> str:
        """KEIRIN_STORE if that is set, else a file in the user's cache folder."""

    def races(self) -> list[Race]:
        """All of them."""

    def merge(self, races: Sequence[Race]) -> int:
        """Adds all or none, and returns how many were news."""

    def prune(self, is_unwanted: Callable[[Race], bool]) -> int:
        """Returns how many it removed."""

class Candidate:
    """An engine with one knob setting, for one problem."""

    @property
    def tag(self) -> str:
        """Stable, as in cpu.conv.winograd[tile=4]."""

    @property
    def engine(self) -> Engine: ...

    @property
    def problem(self) -> Problem: ...

    @property
    def piece(self) -> int:
        """Which piece of the graph, counted from 0."""

    @property
    def priority(self) -> int: ...

    @property
    def notes(self) -> list[Note]: ...

    @property
    def workspace_bytes(self) -> int: ...

    def __repr__(self) -> str: ...

class Filter:
    """Narrows the candidates for each piece of a graph."""

    def __init__(self, *, keep: Sequence[str] = (), skip: Sequence[str] = (), deny: Sequence[str] = (), exclude: Sequence[Note] = (), allow: Sequence[Note] = (), workspace_limit: int | None = None, predicate: Callable[[Candidate], bool] | None = None, skip_first: int = 0, limit: int | None = None) -> None:
        """
        A tag must contain one of `keep`, if any, and none of `skip`, and not be in `deny`.

        The notes drops_nan and saturates are excluded unless they are in `allow`.
        A plan made with a predicate is not cached.
        """

    def __reduce__(self) -> tuple: ...

class Explanation:
    """Why each step got its candidate. It prints as a report."""

    class Ranked:
        """A candidate in its place."""

        @property
        def candidate(self) -> Candidate: ...

        @property
        def rule(self) -> str:
            """The condition that gave it its priority."""

        @property
        def chosen(self) -> bool: ...

    class Step:
        """The choice for one problem."""

        @property
        def problem(self) -> Problem: ...

        @property
        def layout_copy(self) -> bool: ...

        @property
        def ranking(self) -> list[Explanation.Ranked]: ...

        @property
        def refusals(self) -> list[tuple[str, str]]:
            """Each engine or tag that was not used, with why."""

        @property
        def race(self) -> Race | None:
            """The one that the choice went by, if any."""

        @property
        def race_is_stored(self) -> bool:
            """Whether it was run earlier."""

        @property
        def threads(self) -> int: ...

    @property
    def steps(self) -> list[Explanation.Step]: ...

    def __str__(self) -> str: ...

class PlanPort:
    """An input or an output of a plan."""

    @property
    def name(self) -> str: ...

    @property
    def spec(self) -> TensorSpec:
        """How it must lie in memory, open layouts included."""

    def __repr__(self) -> str: ...

class PlanStep:
    """One kernel of a plan."""

    @property
    def problem(self) -> Problem: ...

    @property
    def tag(self) -> str:
        """Of the candidate that runs it."""

    @property
    def notes(self) -> list[Note]: ...

    @property
    def layout_copy(self) -> bool:
        """Whether the planner added it."""

    @property
    def joined(self) -> bool:
        """Whether it runs in one loop with the step before."""

    @property
    def threads(self) -> int: ...

    def __repr__(self) -> str: ...

class Profile:
    """What each step took in one run. It prints as a table."""

    @property
    def steps(self) -> list[PlanStep]: ...

    @property
    def seconds(self) -> list[float]:
        """One for each step."""

    def chrome_trace(self) -> str:
        """JSON that chrome://tracing and Perfetto open."""

    def __str__(self) -> str: ...

class Plan:
    """
    Kernels in order. It is immutable, may run on many threads at once,
    outlives its graph and runtime, and prints as a line for each step.
    """

    def run(self, arrays: Mapping[Any, object], *, threads: int = 0, stream: int = 0, workspace: object | None = None) -> None:
        """
        Runs on an array for each input and output, keyed by tensor or by name.

        `threads` may be fewer than the plan's. `stream` is a CUDA stream's address.
        `workspace` is a row of at least `workspace_bytes` of uint8, in place of the runtime's.
        """

    def __call__(self, arrays: Mapping[Any, object], *, threads: int = 0, stream: int = 0) -> dict[str, numpy.typing.NDArray[Any]]:
        """
        Runs, and returns by name a new NumPy array for each output that was given none.
        """

    def profile(self, arrays: Mapping[Any, object], *, threads: int = 0, stream: int = 0) -> Profile:
        """Runs once, timing each step. Outputs may be left out."""

    def spec(self, key: Tensor | str) -> TensorSpec:
        """How an input or output must lie in memory, open layouts included."""

    @property
    def inputs(self) -> list[PlanPort]:
        """In the order in which the graph declared them."""

    @property
    def outputs(self) -> list[PlanPort]:
        """In the order in which the graph declared them."""

    @property
    def steps(self) -> list[PlanStep]: ...

    @property
    def workspace_bytes(self) -> int: ...

    @property
    def uses_reference(self) -> bool:
        """Whether a step fell back to the reference engine, which is very slow."""

    def __str__(self) -> str: ...

class Device:
    """Where plans run."""

    @property
    def kind(self) -> str:
        """Either cpu or cuda."""

    @property
    def model(self) -> str: ...

    @property
    def instruction_set(self) -> str: ...

    @property
    def cores(self) -> int:
        """That this process may use."""

def cpu(cap: str = '') -> Device:
    """
    The host. Kernels use no instruction set beyond `cap`, or else KEIRIN_MAX_ISA.
    """

def cpu_instruction_sets() -> list[str]:
    """Those that this build can run on this host, best first."""

def cuda(index: int = 0) -> Device:
    """
    An NVIDIA GPU. The error says what is missing: the plugin, the driver or a library.
    """

def cuda_profile(profile: str | os.PathLike) -> Device:
    """
    A GPU for which graphs can only be explained: h100, or a saved profile.
    """

class CacheStatistics:
    """Of a runtime's plan cache."""

    @property
    def hits(self) -> int: ...

    @property
    def misses(self) -> int: ...

    @property
    def bytes(self) -> int:
        """Held by the plan cache."""

    @property
    def packed_bytes(self) -> int:
        """Of living plans' packed constants."""

class Runtime:
    """A device, its engines, its threads, the plan cache and the store."""

    def __init__(self, device: Device | None = None, *, threads: int = 0, cache_bytes: int = 16777216, log: Callable[[LogLevel, str], None] | None = None, store: str | os.PathLike | None = None, shipped_stores: Sequence[str | os.PathLike] = ()) -> None:
        """
        By default on the CPU, with a thread for each core.

        Races are kept in `store`: by default `Store.default_path()`, and nowhere if it is
        empty. `shipped_stores` are read as well, but never written.
        """

    def plan(self, graph: Graph, candidate: Candidate | None = None, *, filter: Filter = ..., numerics: Numerics = ..., threads: int = 0, hint: Plan | None = None, effort: Effort | str = Effort.heuristic, tuning: Tuning = ..., pin: Sequence[str] = ()) -> Plan:
        """
        Makes a plan, in which `candidate` does its piece of the graph. Ctrl-C stops its races.

        Open layouts follow their namesakes in the plan `hint`. A piece that has one of the tags
        of `pin` among its candidates takes it, whatever priorities and races say.
        """

    def explain(self, graph: Graph, *, filter: Filter = ..., numerics: Numerics = ..., threads: int = 0, hint: Plan | None = None, effort: Effort | str = Effort.heuristic, tuning: Tuning = ..., pin: Sequence[str] = ()) -> Explanation:
        """
        Every engine's rank or refusal, for each step. It races as `plan` would.
        """

    def candidates(self, graph: Graph, *, filter: Filter = ..., numerics: Numerics = ...) -> list[Candidate]:
        """For each piece of the graph in turn, best first."""

    def add_engine(self, engine: Engine) -> None:
        """Lets it compete for the problems of later plans."""

    def __reduce__(self) -> tuple: ...

    def load_plugin(self, name: str | os.PathLike) -> None:
        """A path, or the name of a plugin that came with the library."""

    def cache_statistics(self) -> CacheStatistics: ...

    @property
    def engines(self) -> list[Engine]: ...

    @property
    def device(self) -> Device: ...

    @property
    def threads(self) -> int: ...

class ModelPort:
    """An input or an output, as a model declares it."""

    def __init__(self, name: str, type: Type, dims: Sequence[int | str] | None = None) -> None:
        """
        A dimension that each call chooses is a name. Without `dims` even the rank is open.
        """

    @property
    def name(self) -> str: ...

    @property
    def type(self) -> Type: ...

    @property
    def dtype(self) -> numpy.dtype[Any]: ...

    @property
    def dims(self) -> tuple[int | str, ...] | None: ...

    def __eq__(self, arg: object, /) -> bool: ...

    def __hash__(self) -> int: ...

    def __reduce__(self) -> tuple: ...

    def __repr__(self) -> str: ...

class State:
    """
    What a model carries from one call to the next, such as a decoder's cache.
    `Model.new_state` makes one. A call that fails leaves it as it was.
    """

    @property
    def length(self) -> int:
        """The positions that its longest cache holds."""

    @property
    def bytes(self) -> int:
        """What it takes of the host's memory, with its room to grow."""

    def truncate(self, length: int) -> None:
        """Keeps only the first positions. With 0 it is as new."""

    def copy(self) -> State:
        """One with the same contents, in its own memory."""

    def __copy__(self) -> State: ...

    def __deepcopy__(self, arg: object, /) -> State: ...

class Model:
    """
    A network at any size, which makes plans as it meets sizes. It may be called from many
    threads at once, and in a forked child.
    """

    def __init__(self, inputs: Sequence[ModelPort], outputs: Sequence[ModelPort], tracer: Callable[[Trace], Tensor | Sequence[Tensor]], runtime: Runtime | None = None, **plan_options: Any) -> None:
        """
        `tracer` builds the graph from a Trace, and returns the outputs in order. It is called
        for the first inputs, and again for any that fail a guard.

        By default all models share one runtime. The options are those of `Runtime.plan`.
        """

    @property
    def inputs(self) -> list[ModelPort]:
        """Those that have a default are not listed, but may be given."""

    @property
    def outputs(self) -> list[ModelPort]: ...

    @property
    def metadata(self) -> dict[str, str]: ...

    def new_state(self, pairs: Mapping[str, str] | None = None, *, type: Type | None = None) -> State:
        """
        An empty State. `pairs` maps each input that it supplies to the output that gives its
        next value, by default each past to its present. `type` may narrow the caches to f16
        or bf16.
        """

    def __call__(self, inputs: Mapping[str, object], outputs: str | Sequence[str] | None = None, *, state: State | None = None, last_position: bool = False) -> dict[str, numpy.typing.NDArray[Any]]:
        """
        Returns new row-major arrays by name. Only `outputs` are computed, by default all.

        A `state` supplies some inputs and takes their outputs. With `last_position`, each
        output of rank 3 keeps only the end of its axis 1.
        """

    def plans(self, inputs: Mapping[str, object], outputs: str | Sequence[str] | None = None, *, state: State | None = None, last_position: bool = False) -> list[Plan]:
        """
        Makes the call, and returns the plans that it ran. There is one, unless a size or a
        branch depends on what the model computes.
        """

    def plan(self, inputs: Mapping[str, object], outputs: str | Sequence[str] | None = None, *, state: State | None = None, last_position: bool = False) -> Plan:
        """`plans`, for a call that has just one."""

    def profile(self, inputs: Mapping[str, object], outputs: str | Sequence[str] | None = None, *, state: State | None = None, last_position: bool = False) -> Profile:
        """Makes the call, and times each step."""

def sample_inputs(ports: Sequence[ModelPort], sizes: Mapping[str, Sequence[int]] = {}) -> dict[str, numpy.typing.NDArray[Any]]:
    """
    Random but valid inputs, to try a model on. `sizes` has one size for a dimension's
    name, or a whole shape for an input's.
    """

class OnnxModel(Model):
    """The base of `keirin.onnx.Model`."""

    def __init__(self, source: bytes | str | os.PathLike, runtime: Runtime | None, plan_options: dict[str, object]) -> None: ...

    @property
    def files(self) -> list[pathlib.Path]:
        """Those that it was read from."""

    @staticmethod
    def operators() -> list[str]:
        """Those that `load` takes."""

class TorchThreads:
    """A runtime on so many of PyTorch's threads."""

    def __init__(self, library: str, threads: int) -> None: ...

    def digests(self, capsules: list[Any]) -> list[int]:
        """For each tensor, a hash of where it lies and of all its bytes."""

class TorchStage:
    """One graph at any size, on DLPack capsules."""

    def __init__(self, open_axes: Sequence[list[int]], outputs: Sequence[int | Layout], tracer: Callable[[Trace], list[Tensor]], threads: TorchThreads, **plan_options: Any) -> None:
        """
        An output is a layout, or the position of the input that it overwrites.
        """

    def __call__(self, capsules: list[Any], profiles: list[Profile] | None = None) -> list[Any]:
        """Runs it. If there is a list of `profiles`, this run's is added to it."""
