"""What the automatic choice took and what it beat, in plain words."""

from typing import NamedTuple

from mercer.tuning import Choice


class Comparison(NamedTuple):
    """One round, as a table."""

    title: str
    headings: list[str]
    rows: list[tuple[str, str, str]]

    def lines(self) -> list[str]:
        width = max(len(loss) for _, loss, _ in self.rows)
        return [f"{self.title}:", *(f"{loss.ljust(width)}  {name} ({share})" for name, loss, share in self.rows)]


def comparisons(choice: Choice) -> list[Comparison]:
    kinds = ["Models", "Ways to fit the best of them to all the rows"]
    return [
        Comparison(
            f"{kind}, by their {choice.loss_name} on {n_rows:,} held-out rows; lower is better",
            ["Candidate", choice.loss_name[0].upper() + choice.loss_name[1:], "Weight"],
            [(name, _number(loss), f"{weight:.0%}" if weight else "left out") for name, loss, weight in entries],
        )
        for kind, (n_rows, entries) in zip(kinds, choice.rounds, strict=False)
    ]


def facts(choice: Choice) -> dict[str, str]:
    said, chosen = {}, choice.chosen
    if len(chosen) == 1:
        said["Model"] = chosen[0].name
    elif chosen:
        said["Model"] = f"an average of {len(chosen)} models, of which {chosen[0].weight:.0%} is {chosen[0].name}"
    rivals = [entry for entry in choice.rounds[-1][1] if entry.weight < 1] if choice.rounds else []
    if rivals and choice.loss is not None:
        said["Compared"] = (
            f"Its {choice.loss_name} on held-out rows is {_number(choice.loss)}. The best "
            f"{'other' if len(chosen) == 1 else 'single'} model, {rivals[0].name}, has {_number(rivals[0].loss)}."
        )
    if choice.n_wild:
        said["Wild targets"] = (
            f"The comparison left out {choice.n_wild:,} of the held-out rows, for a target far from every model's "
            "answer. Such rows still count in the error, so check them for mistakes."
        )
    return said | ({"Why": choice.note} if choice.note else {})


def _number(loss: float) -> str:
    return f"{loss:,.0f}" if loss >= 1000 else f"{loss:#.4g}"
