package view

import (
	"io"
	"os"

	tea "charm.land/bubbletea/v2"
	"golang.org/x/term"
)

// Display shows a run as it goes on.
type Display interface {
	Show(Scene)
	// ShowsPermits reports whether a scene needs them.
	ShowsPermits() bool
	Close()
}

// NewDisplay returns a live view on a terminal, and otherwise a line for each change.
func NewDisplay(out io.Writer) Display {
	file, isFile := out.(*os.File)
	if !isFile || os.Getenv("TERM") == "dumb" {
		return NewProgress(out)
	}
	// Some CI runners give a terminal that has no size.
	if width, height, err := term.GetSize(int(file.Fd())); err != nil || width*height == 0 {
		return NewProgress(out)
	}
	// It reads no keys, so Ctrl-C stays a signal, and a job in the background is not stopped.
	display := live{tea.NewProgram(screen{}, tea.WithOutput(out), tea.WithInput(nil), tea.WithoutSignalHandler()), make(chan struct{})}
	go func() {
		defer close(display.ended)
		if _, err := display.program.Run(); err != nil {
			line(out, "cannot draw on this terminal, and the upgrade goes on: %v", err)
		}
	}()
	return display
}

type live struct {
	program *tea.Program
	ended   chan struct{}
}

func (l live) Show(scene Scene) { l.program.Send(&scene) }

func (live) ShowsPermits() bool { return true }

// Close wipes the view, to make way for the result.
func (l live) Close() {
	l.program.Send((*Scene)(nil))
	l.program.Quit()
	<-l.ended
}

type screen struct {
	scene *Scene
	size  tea.WindowSizeMsg
}

func (screen) Init() tea.Cmd { return nil }

func (s screen) Update(message tea.Msg) (tea.Model, tea.Cmd) {
	switch message := message.(type) {
	case *Scene:
		s.scene = message
	case tea.WindowSizeMsg:
		s.size = message
	}
	return s, nil
}

func (s screen) View() tea.View {
	if s.scene == nil {
		return tea.NewView("")
	}
	return tea.NewView(s.scene.Frame(s.size.Width, s.size.Height))
}
