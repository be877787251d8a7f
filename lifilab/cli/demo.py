"""`lifilab demo`"""

from lifilab.cli.console import progress_bars, say
from lifilab.cli.options import OutputFolder, Seed
from lifilab.cli.positioning import FigureFormat, Format, print_errors


def demo(output: OutputFolder, figure_format: FigureFormat = Format.png, seed: Seed = 0) -> None:
    """Run the whole chain on the simulated bench, with no display."""
    from lifilab.studies.demo import run

    with progress_bars() as progress:
        result = run(output, seed, progress, figure_format)
    print("Errors on a simulated walk, after a survey of 20 points:")
    print_errors(result.errors)
    print(f"Replayed fixes are within {1e3 * result.replay_difference_m:.3f} mm of the live ones.")
    say(f"The recordings, models, error table and figures are in {output}")
