"""A model's README."""

from hgn_models.record import Record
from hograspnet_io.hub.card_text import table, text

_HEADER = "---\nlibrary_name: hograspnet-io\nlicense: other\ntags:\n- hand-object\n---"
_USE = """```python
from hgn_models import from_pretrained

model = from_pretrained("hf://ORG/NAME")  # or this folder
```

It needs hograspnet-io with its `models` extra. The weights hold no part of MANO: a model that uses
it needs your own copy."""


def card(estimator: str, summary: str, record: Record | None) -> str:
    sections = [_HEADER, f"# {text(estimator)}", summary, _USE]
    return "\n\n".join(sections + (_training(record) if record else ["It is untrained."])) + "\n"


def _training(record: Record) -> list[str]:
    lines = [
        "## Training",
        f"{record.steps:,} of {record.total_steps:,} steps of {record.training.batch_size} "
        f"samples, with the {text(record.preset)} settings. `config.json` has them all.",
        table(
            ["Dataset", "Split", "Rows", "Split hash", "Terms"],
            [
                [
                    text(each.title),
                    text(f"{each.protocol} {each.split}"),
                    f"{each.rows:,}",
                    text(each.split_sha256[:12]),
                    text(each.licence),
                ]
                for each in record.data
            ],
        ),
        "The datasets' terms may bind these weights too.",
    ]
    if any(each.synthetic for each in record.data):
        lines.append("**It was trained on synthetic data**, which says nothing about real data.")
    if record.validation:
        means = [[text(name), f"{value:.4g}"] for name, value in record.validation.items()]
        lines += ["## Validation", table(["On val, not test", "Mean"], means)]
    return [*lines, "## Cite", *dict.fromkeys(text(each.citation) for each in record.data)]
