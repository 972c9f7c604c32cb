package catalog

// Deployment is the name in the catalog's file.
func (c *Catalog) Deployment() string { return c.config.Name }
