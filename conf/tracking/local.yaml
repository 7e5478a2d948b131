# SQLite in the study's folder. Set tracking.uri to use an MLflow server instead.
uri: null
