# %% parameters
rates = [0.05, 0.2]  # step sizes
steps = 100  # steps of descent
seeds = [0, 1, 2]  # each draws its own start and data
profile = "paper"  # every chapter has these two
device = "auto"

# %% results
from tfpaper.report import Chapter, controls, style
from tfpaper.report.claims import claim, graded, summary, weighed
from tfpaper.report.estimates import estimate

chapter = Chapter("line", globals())
runs = chapter.runs()


@chapter.figure("line-loss", runs, caption="The loss at each rate.", alt="Falling curves.")
def _():
    figure, ((ax,),) = style.panels()
    for rate, own in runs.by("rate").items():
        style.band(ax, own.curves("batch_loss"), "step", "batch_loss", label=f"rate {rate}")
    ax.set(xlabel="step", ylabel="loss")
    style.legend(figure)
    return figure, runs.curves("batch_loss")


@claim(
    "My idea",  # its source
    "line-loss",  # the figure that it rests on
    "Descent finds the slope.",
    "at each rate, the mean error is below 0.01",
    controls={"a slope of 0": controls.stored("zero")},
)
def M1(runs):
    errors, rows = runs.by_seed("error", "rate"), runs.named("rate")
    worst = estimate("error of the slope", errors, "<", 0.01, rows=rows)
    return weighed(
        lambda error: graded(error.max() < 0.01, False),
        errors,
        text=f"The largest error of any run is {errors.max():.2g}.",
        answer=f"At the worst rate, the slope is off by {worst}.",
        measured=summary("error", errors),
        rows=rows,
        gauges=[worst],
    )


chapter.claim(M1, runs)


# %% prose
@chapter.prose(M1="reproduced")
def answer():
    slow, fast = runs.by_seed("error", "rate").mean(0)
    assert fast < slow
    return f"Yes, and the longer step gets closer than the {slow:.1g} of the shorter."
