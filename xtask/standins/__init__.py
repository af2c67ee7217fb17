"""Loopback stand-ins for Daytona, Modal and the managed Modal gateway. They run real processes."""
