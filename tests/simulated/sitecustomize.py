"""With this folder on PYTHONPATH, tfpaper finds the simulated device in every process."""

import second_device

from tfpaper.runs import gpus

second_device.install()
gpus.survey = lambda: ([second_device.DEVICE], "")
