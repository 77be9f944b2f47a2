import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_imports_run_in_the_documented_order():
    table = (ROOT / "docs/architecture.md").read_text().split("## Rules")[0]
    cells = re.findall(r"^\| (`.*?) \|", table, re.MULTILINE)
    rank = {part: row for row, cell in enumerate(cells) for part in re.findall(r"`(\w+)", cell)}
    sources = list((ROOT / "bayesquant").glob("[a-z]*.py")) + list((ROOT / "bayesquant").glob("*/*.py"))
    assert len(sources) > len(rank) > 10
    for source in sources:
        own = Path(source.relative_to(ROOT / "bayesquant").parts[0]).stem
        for imported in re.findall(r"(?:from|import) bayesquant\.(\w+)", source.read_text()):
            assert rank[imported] <= rank[own], f"{source.name} in {own} imports {imported}"
