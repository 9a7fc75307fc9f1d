"""The translators, which list themselves in `call.OPERATORS`."""

from . import encoder, factories, images, indexing, norms, pointwise, products, reductions, views

__all__ = [
    "encoder",
    "factories",
    "images",
    "indexing",
    "norms",
    "pointwise",
    "products",
    "reductions",
    "views",
]
