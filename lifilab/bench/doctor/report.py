"""What the doctor finds."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

Level = Literal["ok", "warning", "error"]


class Finding(NamedTuple):
    """An error spoils readings. A warning is worth fixing."""

    level: Level
    subject: str
    message: str


@dataclass
class Report:
    """The findings in the order of checking."""

    findings: list[Finding] = field(default_factory=list)

    @property
    def healthy(self) -> bool:
        """Whether no finding is an error."""
        return not self.count("error")

    def count(self, level: Level) -> int:
        """How many findings are of this level."""
        return sum(finding.level == level for finding in self.findings)

    def add(self, level: Level, subject: str, message: str) -> None:
        """Note a finding about an instrument, an LED or a detector."""
        self.findings.append(Finding(level, subject, message))
