"""Any policy that LeRobot or one of its plug-ins registers, behind our interface."""
