"""Draw docs/quality-time.png from the scores in docs/benchmarks.md: python -m benchmarks.plot. Needs matplotlib."""

from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parent.parent / "docs"


def main() -> None:
    """One point for each row."""
    lines = (DOCS / "benchmarks.md").read_text().partition("\n\n|")[2].partition("\n\n")[0].splitlines()
    heading, _, *rows = ([cell.strip() for cell in line.strip("|").split("|")] for line in lines)
    figure, axes = plt.subplots(figsize=(6.4, 3.8), layout="constrained")
    for row in (dict(zip(heading, cells)) for cells in rows):
        name, point = row["Pipeline"].replace("`", ""), (float(row["Time"].rstrip("*") or "nan"), float(row["lens"]))
        axes.plot(*point, "o", color="C3" if name.startswith("rawsr") else "C0")
        right = point[0] > 5
        axes.annotate(
            name, point, (-7 if right else 7, -3), textcoords="offset points", ha="right" if right else "left"
        )
    axes.axvline(1, color="grey", linestyle=":")
    axes.set(xscale="log", xlabel="Time for 24 MP, over RawTherapee's", ylabel="PSNR behind a real lens, dB")
    figure.savefig(DOCS / "quality-time.png", dpi=110)


if __name__ == "__main__":
    main()
