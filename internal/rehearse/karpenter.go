package rehearse

import (
	"errors"
	"path/filepath"
)

const karpenterProgram = "poolroll-karpenter"

// CheckKarpenter looks for poolroll-karpenter where the sandbox will, if the script has a NodePool.
func (p Play) CheckKarpenter() error {
	if !p.Script.NeedsKarpenter() {
		return nil
	}
	sandbox, err := filepath.EvalSymlinks(p.Sandbox)
	if err != nil {
		return err
	}
	if findBeside(sandbox, karpenterProgram) != "" {
		return nil
	}
	return errors.New("a NodePool is rehearsed under " + karpenterProgram + ", which is neither beside " + sandboxProgram + " nor on PATH. " +
		"A release archive has it; in a clone, make bin/" + karpenterProgram + " builds it")
}
