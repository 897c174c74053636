package eks

import "github.com/poolroll/poolroll/internal/rules/spec"

const (
	stackTag     = "aws:cloudformation:stack-name"
	eksctlPrefix = "alpha.eksctl.io/"
)

// owningStack describes the CloudFormation stack that made the group, if one did.
func (g *group) owningStack() string {
	tags := g.tags()
	switch {
	case tags[stackTag] != "":
		return "CloudFormation stack " + tags[stackTag]
	// A copy has eksctl's tags too, and no stack.
	case tags[eksctlPrefix+"nodegroup-name"] != "" && g.lineage.Generation == 0:
		return "eksctl's CloudFormation stack"
	}
	return ""
}

func (r *review) stack() {
	stack := r.owningStack()
	switch {
	case stack == "" || r.release.Admits(r.current.release):
	case r.wanted.Strategy != spec.Replace:
		r.warn(spec.CodeStackOwned, "put the new version or image in the stack before its next update",
			"%s owns group %s, and an update of the stack may put the old image back", stack, r.name)
	default:
		r.blockUnlessBegun(spec.CodeStackOwned, useReimage+", or keep the stack for as long as the successor runs, and waive this",
			"%s owns group %s, and its successor would use that stack's launch template, node role and security groups: "+
				"deleting the stack would take them from live nodes", stack, r.name)
	}
}
