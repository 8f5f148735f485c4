replicas: 2
greeting: hello
monitored: true
