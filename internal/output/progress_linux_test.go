package output

import (
	"bufio"
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestProgressShowsOnATerminalAndClearsItself(t *testing.T) {
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer screen.Close()
	unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0)
	unix.IoctlSetWinsize(int(screen.Fd()), unix.TIOCSWINSZ, &unix.Winsize{Col: 20})
	number, _ := unix.IoctlGetUint32(int(screen.Fd()), unix.TIOCGPTN)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_WRONLY|unix.O_NOCTTY, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer terminal.Close()

	stop := Progress(terminal, func() string { return "a\nb and much more than fits" })
	reader := bufio.NewReader(screen)
	reader.Peek(1)
	stop()
	fmt.Fprint(terminal, "$")
	if shown, _ := reader.ReadString('$'); !strings.HasSuffix(shown, ` s  a\nb and muc`+"\r\x1b[K$") {
		t.Errorf("the terminal got %q", shown)
	}
}
