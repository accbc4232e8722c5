"""`promptsweep <command>`"""

from sweep import command
from sweep.final import final
from sweep.predict import predict
from sweep.run import run

app = command.app_of(run, final, predict)

if __name__ == "__main__":
    app()
