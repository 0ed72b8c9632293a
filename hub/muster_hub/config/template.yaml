version: 1
heartbeatPeriod: 5s
kinds: [pods, services, endpoints, endpointslices, nodes, servicecidrs]
selectors: {}
ignoredNamespaces: []
logLevel: info
comparePeriod: 10m
relistPeriod: 1h
