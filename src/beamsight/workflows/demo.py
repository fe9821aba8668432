"""The whole product on a small simulated street."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path

from beamsight.evaluation.report import REPORT
from beamsight.runtime.folder import MODEL_FOLDER
from beamsight.simulation.run import simulate
from beamsight.support.outputs import check_file, check_folder, claim_folder
from beamsight.workflows.evaluate import Evaluation, evaluate
from beamsight.workflows.load import load
from beamsight.workflows.predict import PREDICTIONS, predict
from beamsight.workflows.train import train

DRIVES, FRAMES = 16, 60
STEPS = 600


def demo(
    out: str | PathLike[str] = "beamsight-demo",
    *,
    announce: Callable[[str], None] = lambda line: None,
) -> Evaluation:
    """Write a simulated street, a model, its predictions and its report to the folder `out`."""
    folder = Path(out)
    claim_folder(folder, "demo")
    check_folder(folder / "model", MODEL_FOLDER)
    check_file(folder / "predictions.csv", PREDICTIONS)
    check_file(folder / "report.html", REPORT)
    announce(f"Simulating {DRIVES} drives on a busy street, with every sensor.")
    street = load(simulate(folder / "street", preset="busy", drives=DRIVES, frames=FRAMES))
    street = street.with_caches()
    announce("Training fusion.")
    model = train(street, folder / "model", settings={"steps": STEPS})
    announce("Predicting, and scoring the drives that were held out.\n")
    predict(model, street, folder / "predictions.csv")
    return evaluate(model, street, report=folder / "report.html")
