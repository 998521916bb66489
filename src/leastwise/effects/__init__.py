"""What a fit says of the response: predictions, and means on a reference grid."""
