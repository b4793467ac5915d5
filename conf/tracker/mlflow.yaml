name: mlflow
address: null
experiment: fedgen
