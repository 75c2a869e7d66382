import pkgutil
import re
from dataclasses import fields

import pytest

from tests.running import ROOT

_, *TYPES = re.split(r"^### ", (ROOT / "docs/types.md").read_text(), flags=re.MULTILINE)


@pytest.mark.parametrize("section", TYPES, ids=lambda section: section.split("`")[1])
def test_a_types_table_lists_exactly_its_fields(section):
    first_cells = " ".join(re.findall(r"^\| (.*?) \|", section, re.MULTILINE))
    kind = pkgutil.resolve_name(section.split("`")[1])
    assert set(re.findall(r"`(\w+)`", first_cells)) == {field.name for field in fields(kind)}


def test_the_files_that_the_architecture_names_are_there():
    named = re.findall(r"`(\w+/[\w/]+\.py)`", (ROOT / "docs/architecture.md").read_text())
    assert len(named) > 20
    assert [name for name in named if not (ROOT / name).exists()] == []
