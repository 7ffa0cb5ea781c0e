package main

import (
	"fmt"
	"os"
	"path/filepath"

	"ack-run/overlay/compose"
)

func runInit(c *call) error {
	words, err := c.parse(0, 1)
	if err != nil {
		return err
	}
	site, err := c.site()
	if err == nil && len(words) > 0 {
		site, err = site.At(words[0])
	}
	if err != nil {
		return err
	}
	created, err := compose.Scaffold(site.Places.Workspace)
	for _, path := range created {
		printRow(os.Stdout, "Created "+path)
	}
	if err == nil && len(created) == 0 {
		printRow(os.Stdout, fmt.Sprintf("%s has everything already", filepath.Join(site.Places.Workspace, ".personas")))
	}
	return err
}
