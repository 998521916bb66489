"""What a formula becomes once it has seen data: levels, contrasts, frozen statistics."""
