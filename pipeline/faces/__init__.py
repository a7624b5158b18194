"""Face detection, tracking, active speaker selection and cropping."""
