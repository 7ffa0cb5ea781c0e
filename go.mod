module ack-run

go 1.26
