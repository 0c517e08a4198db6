type: agent
workflow: review-packets
wait_seconds: 300
