"""What a diagnosis returns, and how it looks in a terminal and in a notebook."""

import html
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from ..support.language import say
from .faults import FAULTS

# A check returns whether it found its fault, and what it measured. Or it raises CannotRun.
Outcome = tuple[bool, str]


class CannotRun(Exception):
    """A check lacks something that it needs. The message says what."""


@dataclass(frozen=True)
class Finding:
    """One fault: what was measured, the likely cause, the cure and the chapter that explains it."""

    code: str
    evidence: str
    cause: str
    cure: str
    chapter: str


@dataclass(frozen=True, repr=False)
class Report:
    """Every check ends up in one of three places.

    findings  The faults that were found.
    passed    The code of each check that found nothing, with what it measured.
    skipped   The code of each check that could not run, with the reason.
    """

    subject: str
    findings: list[Finding] = field(default_factory=list)
    passed: dict[str, str] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)

    @property
    def codes(self) -> list[str]:
        """The codes of the findings."""
        return [finding.code for finding in self.findings]

    def __repr__(self) -> str:
        lines = [_fill(self._headline())]
        for finding in self.findings:
            lines += ["", finding.code, *(_wrap(*part) for part in _parts(finding))]
        if self.passed:
            lines += ["", _fill(self._passed_line())]
        if self.skipped:
            lines += ["", say("Could not run:"), *(_wrap(*part) for part in self.skipped.items())]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        blocks = [f"<b>{html.escape(self._headline())}</b>"]
        for finding in self.findings:
            title = f"<b><code>{html.escape(finding.code)}</code></b>"
            blocks.append(_block("#d55e00", title + _html_lines(dict(_parts(finding)))))
        if self.passed:
            names = html.escape(self._passed_line())
            details = f"<details><summary>{names}</summary>{_html_lines(self.passed)}</details>"
            blocks.append(_block("#029e73", details))
        if self.skipped:
            blocks.append(_block("#949494", say("Could not run:") + _html_lines(self.skipped)))
        # The two classes stop a notebook from reading a user's "$5 or $6" as a formula.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(blocks)}</div>'

    def _headline(self) -> str:
        ran, count = len(self.findings) + len(self.passed), len(self.findings)
        fields = {"subject": self.subject, "ran": ran, "total": ran + len(self.skipped)}
        if not ran:
            return say("{subject}: no check could run, so nothing is known.", **fields)
        if not count and self.skipped:
            return say(
                "{subject}: no findings, but only {ran} of {total} checks ran. Untested: {codes}.",
                codes=listed(self.skipped),
                **fields,
            )
        if not count:
            return say("{subject}: no findings. {ran} of {total} checks ran.", **fields)
        if count == 1:
            return say("{subject}: 1 finding. {ran} of {total} checks ran.", **fields)
        return say(
            "{subject}: {count} findings. {ran} of {total} checks ran.", count=count, **fields
        )

    def _passed_line(self) -> str:
        return say("Passed: {codes}.", codes=listed(self.passed))


def run_checks(subject: str, checks: Mapping[str, Callable[[], Outcome]]) -> Report:
    report = Report(subject)
    for code, check in checks.items():
        try:
            found, evidence = check()
        except CannotRun as reason:
            report.skipped[code] = str(reason)
            continue
        if found:
            fault = FAULTS[code]
            cure = sentences(say(fault.cure), say(fault.hint))
            advice = [text.replace("`", "") for text in (say(fault.cause), cure)]  # plain text
            report.findings.append(Finding(code, evidence, advice[0], advice[1], fault.chapter))
        else:
            report.passed[code] = evidence
    return report


def sentences(*texts: str) -> str:
    """Join those that are not empty. Chinese has no space between sentences."""
    return say(" ").join(filter(None, texts))


def listed(items: Iterable[str]) -> str:
    return say(", ").join(items)


def _parts(finding: Finding) -> list[tuple[str, str]]:
    cure = sentences(finding.cure, say("See chapter {chapter}.", chapter=finding.chapter))
    return [
        (say("Evidence"), finding.evidence),
        (say("Likely cause"), finding.cause),
        (say("Cure"), cure),
    ]


def _wrap(name: str, text: str) -> str:
    return _fill(say("{name}: {text}", name=name, text=text), "  ", "    ")


def _fill(text: str, first_indent: str = "", later_indent: str = "") -> str:
    from wcwidth import wrap

    return "\n".join(wrap(text, 100, initial_indent=first_indent, subsequent_indent=later_indent))


def _html_lines(texts: Mapping[str, str]) -> str:
    lines = []
    for name, text in texts.items():
        label = html.escape(say("{name}:", name=name))
        lines.append(f"<div>{sentences(f'<i>{label}</i>', html.escape(text))}</div>")
    return "".join(lines)


def _block(colour: str, content: str) -> str:
    style = f"border-left: 4px solid {colour}; padding: 4px 10px; margin-top: 6px"
    return f'<div style="{style}">{content}</div>'
