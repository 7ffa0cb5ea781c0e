package main

// commands is the table of sub-commands, in the order of the help text.
func commands() []command {
	return []command{
		{name: "help", summary: "Show this text", run: runHelp},
		{name: "version", summary: "Show the version", run: runVersion},
	}
}
