apiVersion: v2
name: muster-hub
description: The hub of a Muster fleet.
version: 0.1.0
appVersion: 0.1.0
