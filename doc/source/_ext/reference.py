"""Directives that list the audit rules and the metrics, from their code."""

from collections.abc import Iterator

from docutils import nodes
from docutils.statemachine import StringList
from sphinx.application import Sphinx
from sphinx.util.docutils import SphinxDirective
from sphinx.util.nodes import nested_parse_with_titles

from osc_virtcheck.audit.catalog import RULES
from osc_virtcheck.audit.rule import Rule
from osc_virtcheck.report import metrics


class AuditRules(SphinxDirective):
    def run(self) -> list[nodes.Node]:
        # The rules can change while the page that lists them does not.
        self.env.note_reread()
        lines = [line for rule in RULES for line in _entry(rule)]
        parent = nodes.section()
        parent.document = self.state.document
        nested_parse_with_titles(
            self.state, StringList(lines, 'rules'), parent
        )
        return parent.children


class Metrics(SphinxDirective):
    def run(self) -> list[nodes.Node]:
        self.env.note_reread()
        return [
            nodes.definition_list(
                '',
                *(
                    nodes.definition_list_item(
                        '',
                        nodes.term(
                            '', '', nodes.literal(text=metrics.PREFIX + name)
                        ),
                        nodes.definition('', nodes.paragraph(text=text)),
                    )
                    for name, text in metrics.METRICS.items()
                ),
            )
        ]


def _entry(rule: Rule) -> Iterator[str]:
    needs = 'a probe' if rule.reads.probes else 'the APIs'
    yield from (f'.. _rule-{rule.id}:', '', rule.id, '=' * len(rule.id), '')
    yield from rule.description.splitlines()
    yield from (f':needs: {needs}', '')


def setup(app: Sphinx) -> dict[str, bool]:
    app.add_directive('audit-rules', AuditRules)
    app.add_directive('virtcheck-metrics', Metrics)
    return {'parallel_read_safe': True}
