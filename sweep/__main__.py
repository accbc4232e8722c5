"""`promptsweep <command>`"""

from sweep import command
from sweep.final import final
from sweep.predict import predict
from sweep.report import report
from sweep.run import run
from sweep.study import study

app = command.app_of(run, final, predict, report, study)

if __name__ == "__main__":
    app()
