"""What a run of the ``openstack`` command gave."""

import dataclasses
import json


@dataclasses.dataclass(frozen=True)
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.out, self.err
        return json.loads(self.out)

    @property
    def lines(self):
        """The lines on stderr."""
        return self.err.splitlines()

    def by(self, *columns):
        """Return the rows of a list, keyed by these columns."""
        rows = {
            row[columns[0]]
            if len(columns) == 1
            else tuple(row[c] for c in columns): row
            for row in self.json
        }
        assert len(rows) == len(self.json), 'the key is not unique'
        return rows

    def column(self, name):
        return [row[name] for row in self.json]

    def error(self):
        """Return the one line of a command that could not answer."""
        assert (self.code, self.out) == (1, ''), self
        lines = [
            line
            for line in self.lines
            if not line.startswith(('Facts from', 'Demo facts'))
        ]
        assert len(lines) == 1, lines
        return lines[0]


def pick(row, *columns):
    return tuple(row[column] for column in columns)
