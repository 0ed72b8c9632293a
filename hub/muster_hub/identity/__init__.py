"""Who may connect: the CA, invitations and enrolments."""
