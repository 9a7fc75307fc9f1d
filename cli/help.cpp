#include <fmt/format.h>

#include "cli/commands.hpp"
#include "cli/drivers/drivers.hpp"
#include "cli/report/table.hpp"

namespace keirin::cli {
namespace {

constexpr std::string_view overview = R"(Usage:
  keirin run     MODEL.onnx [--shape=NAME=SIZE]... [--threads=N] [--effort=E] [--seconds=S]
                 [--trace=FILE] [--store=PATH|none] [--plugin=A,B]
  keirin bench   [OPTION...] --DRIVER [OPTION | --reset | --batch=FILE | PROBLEM]...
  keirin explain [OPTION...] --DRIVER [OPTION | --reset | --batch=FILE | PROBLEM]...
  keirin tune    [OPTION...] --DRIVER [OPTION | --reset | --batch=FILE | PROBLEM]...
  keirin store   list | export | import FILE... | prune [--older-than=DAYS]  [--store=PATH]
  keirin engines [--engine=gpu] [--plugin=NAME] [--threads=N]
  keirin --help [--DRIVER] | --version

run profiles and times an ONNX model on random inputs. --shape sets a dynamic dimension (batch=8)
or a whole input (x=8x3x224x224), and --trace writes the profile as a Chrome trace.

bench checks or times problems, and takes the arguments and batch files of oneDNN's benchdnn.
explain shows every engine's rank for a problem, or why it refused. tune races the candidates
and keeps the winners in the store, which store manages. engines lists the engines and the
device's facts. An option applies to the problems after it.

Drivers:
  --conv --deconv --ip --matmul --pool --resampling --eltwise --binary --softmax --reduction
  --bnorm --gnorm --lnorm --reorder --concat --sdpa --lrn --prelu --rnn --shuffle --sum,
  and --problem for a problem from the log

Options:
  --mode=X            C check (the default), P time, F time quickly, S time one run, R run,
                      B require the same bits twice, I only plan, L only list
  --versus=ENGINE     time each problem beside a peer, such as onednn, and print the ratios
  --all-candidates    check or time every candidate, not only the first
  --impl=A,B          only candidates whose tag contains A or B; --skip-impl is the opposite
  --match=REGEX       only problems that match
  --sample=F[:SEED]   only a seeded share F of the problems
  --shard=I/N         only every Nth problem, for job I of N
  --effort=E          heuristic, measure (the default of tune) or exhaustive
  --store=PATH|none   where races are kept: by default the cache folder, but for bench nowhere
  --deadline=SECONDS  the most to spend on racing one problem
  --engine=gpu[:N]    run on an NVIDIA GPU rather than the cpu
  --device-profile=P  with --engine=gpu, explain for a GPU not at hand: h100, or a saved profile
  --threads=N         by default, one for each core
  --plugin=A,B        load more engines, by a plugin's name or path
  --max-ms-per-prb=T  the time to spend on timing one problem (3000)
  --cold-cache=M      time with the weights (wei) or all tensors (all) out of the caches
  --perf-template=T   def, csv, none, or text with placeholders such as %name%,%-time%
  --check-all         compare every element of large outputs too, not a sample
  --check-ref-impl=1  fail a problem that falls back to the reference engine
  --json=FILE         write all results of bench, explain or tune there as well

Examples:
  keirin bench --conv --dir=FWD_I --dt=f32,bf16 --attr-post-ops=relu mb1ic64ih56oc64kh3ph1
  keirin bench --matmul --mode=P --all-candidates --max-ms-per-prb=200 128x768:768x3072
  keirin bench --conv --mode=P --dir=FWD_I --alg=auto --stag=axb --dtag=axb --mb=1 \
      --versus=onednn --max-ms-per-prb=200 --batch=workloads/resnet50
  keirin tune --conv --dir=FWD_I --alg=auto --stag=axb --dtag=axb --batch=workloads/resnet50
  keirin explain --pool --tag=axb mb1ic512ih19kh13ph6

Exit status: 0 if nothing failed, 2 for an unknown option or tag, otherwise 1.)";

std::string driver_help(const Driver& driver) {
  std::vector<Words> rows = {{"Option", "Default"}};
  for (const Option& option : driver.options) {
    if (option.scope != Option::Scope::global) {
      rows.push_back({"--" + option.name, option.initial.empty() ? "(none)" : option.initial});
    }
  }
  const DescriptorForm& form = driver.form;
  std::string problem = "the text of a problem, as the log and explain print it";
  if (form.kind == DescriptorForm::Kind::lists) {
    const std::string lists = join(Words(std::max(form.tensors, 1), "AxBx..."), ":");
    problem = lists + (form.tensors == 0 ? "[:...]" : "") + "[_nNAME]";
  } else if (!form.keys.empty()) {
    problem = fmt::format(
        "pairs of a key and a number, then [nNAME].\nThe keys are {}.\n"
        "Those of one letter, except g, take an axis: d, h or w, as in ih56",
        join(form.keys, " "));
  }
  return fmt::format("A problem of --{} is {}.\nMost options take a list, joined by commas.\n\n{}",
                     driver.name, problem, tabulate(rows));
}

}  // namespace

std::string help(const Words& arguments) {
  for (const Driver& driver : drivers()) {
    if (std::ranges::count(arguments, "--" + driver.name) > 0) return driver_help(driver);
  }
  return std::string(overview);
}

}  // namespace keirin::cli
