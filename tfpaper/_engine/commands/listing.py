"""`--dry-run`: what would train, by panel and setting, and for how long."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import click

from tfpaper.plans import costs
from tfpaper.plans.plan import Planned
from tfpaper.runs.progress import duration
from tfpaper.runs.spec import Spec
from tfpaper.runs.stored import StoredRuns

LIVE = "computed live"


def _state(spec: Spec, stored: StoredRuns, again: bool) -> tuple[str, float]:
    """What would become of a run, and the share of it that is left to train."""
    if spec.live:
        return LIVE, 1
    if not again and (found := stored.where(spec)):
        return "stored in the cache" if found is stored.runs else "stored with the book", 0
    if not stored.uses_cache:
        return "not yet run", 0
    if checkpoint := stored.usable(stored.checkpoints, spec):
        return "would resume", 1 - checkpoint.step / spec.total_steps
    return "would train", 1


def list_runs(runs: Mapping[str, Sequence[Planned]], stored: StoredRuns, *, fresh: bool) -> None:
    """A line for each setting and state, under headings. A shared run is counted once."""
    places: dict[Spec, tuple[str, str]] = {}
    for name, own in runs.items():
        for run in own:
            heading = [name] * (len(runs) > 1) + [run.labels.get("panel")]
            places.setdefault(run.spec, (", ".join(filter(None, heading)), run.setting))
    sources = [x.needs for x in places if x.needs and stored.uses_cache and not stored.where(x)]
    again = set(filter(stored.lacks_weights, sources))
    places |= {spec: ("for their weights", spec.kind) for spec in again - places.keys()}
    seconds, counts = costs.seconds(list(places), stored), defaultdict[str, int](int)
    groups: dict[str, dict[tuple[str, str], list[Spec]]] = defaultdict(lambda: defaultdict(list))
    for spec, (heading_text, setting) in places.items():
        state, share = _state(spec, stored, fresh or bool({spec, spec.needs} & again))
        groups[heading_text][setting, state].append(spec)
        seconds[spec] *= share
        counts[state] += 1
    width = max((len(setting) for _, setting in places.values()), default=0)
    for heading_text, lines in groups.items():
        if heading_text:
            total = sum(seconds[spec] for specs in lines.values() for spec in specs)
            click.echo(heading_text + f": {duration(total)}" * bool(total))
        for (setting, state), specs in lines.items():
            time, memory = sum(map(seconds.__getitem__, specs)), max(x.memory for x in specs)
            cost = f"{duration(time)}, {max(memory / 1e9, 0.1):.1f} GB" if time else ""
            count = f"{len(specs):3} {'runs' if len(specs) > 1 else 'run '}"
            click.echo(f"  {setting:{width}} {count} {state:21} {cost}".rstrip())
    live = f", and {counts[LIVE]} be computed live" if counts[LIVE] else ""
    trained, total = counts["would train"] + counts["would resume"], sum(seconds.values())
    click.echo(
        f"{trained} of {len(places)} runs would train{live}: about {duration(total)} on one core."
    )
