"""What tagwake's services share. The Python API is `__all__`; everything else may change in any release."""

__version__ = "0.2.0"
__all__ = ["__version__"]
