"""Print YAML files as one, in which a later file's section replaces an earlier one's."""

import sys
from pathlib import Path

import ryaml

sections: dict[str, object] = {}
for name in sys.argv[1:]:
    sections |= ryaml.loads(Path(name).read_text())
print(ryaml.dumps(sections))
