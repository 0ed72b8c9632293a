apiVersion: v2
name: muster-agent
description: The agent that makes a cluster a member of a Muster fleet.
version: 0.1.0
appVersion: 0.1.0
