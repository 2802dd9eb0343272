import pkgutil

# CuPy imports NVIDIA's cuda.pathfinder, which this package would otherwise hide.
__path__ = pkgutil.extend_path(__path__, __name__)
