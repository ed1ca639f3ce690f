"""The study of a model that was tuned on a sample of a file, and then learned from the rest."""

from collections import Counter
from dataclasses import dataclass, field

from mercer.report.study import Study


@dataclass(eq=False)
class StreamedStudy(Study):
    """Its ``data`` is the sample. ``counts`` has the rows that each part of the final model learned from."""

    n_in_file: int = 0
    counts: list[int] = field(default_factory=list)

    @property
    def n_samples(self) -> int:
        return max(self.counts)

    def choices(self) -> dict[str, str]:
        said = (
            f"The file's {self.n_in_file:,} rows were streamed, as they exceed the memory budget. The model was chosen "
            f"on a random {len(self.data.features):,} of them"
        )
        if self.assessment and self.assessment.method != "test":
            said += ", and its error was estimated there too, before the final fit"
        return super().choices() | {"Streamed": f"{said}. The final fit used {self._final_fit()}."}

    def model_facts(self) -> dict[str, str]:
        return super().model_facts() | {"Final fit": self._final_fit()}

    def data_facts(self) -> dict[str, str]:
        return super().data_facts() | {"Data": f"{self.n_in_file:,} rows of {self.n_features:,} columns"}

    def _final_fit(self) -> str:
        weights, shares = getattr(self.estimator, "weights", [1.0]), Counter[int]()
        for count, weight in zip(self.counts, weights, strict=True):
            shares[count] += weight
        said = [
            (f"all {count:,} rows, by low rank" if count == self.n_in_file else f"a random {count:,} rows")
            + f", for {share:.0%} of the average" * (len(shares) > 1)
            for count, share in sorted(shares.items(), reverse=True)
        ]
        why = " (an exact or local model keeps its rows in memory)" * (min(self.counts) < self.n_in_file)
        return "; and ".join(said) + why
