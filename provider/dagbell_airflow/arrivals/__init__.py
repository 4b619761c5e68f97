"""`RecordArrivalSensor` and its parts."""
