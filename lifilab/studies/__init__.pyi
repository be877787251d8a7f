from .curves import plot_curves as plot_curves
from .results import read_results as read_results
