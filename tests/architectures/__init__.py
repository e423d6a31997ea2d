"""The probe on emulated Arm and POWER machines. See ``tools/long-checks``."""
