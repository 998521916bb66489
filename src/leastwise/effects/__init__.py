"""What a fit says of the response: predictions, slopes, and means on a reference grid."""
