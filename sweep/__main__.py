"""`promptsweep <command>`"""

from sweep import command
from sweep.final import final
from sweep.run import run

app = command.app_of(run, final)

if __name__ == "__main__":
    app()
