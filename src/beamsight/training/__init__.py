"""The one training loop, and export to ONNX. Imports torch."""

from beamsight.support.threads import sleep_while_waiting

sleep_while_waiting()  # Before any module here loads torch.
