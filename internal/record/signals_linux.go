package record

import (
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// passedOn are the signals that users and schedulers send to a job.
var passedOn = []os.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM, unix.SIGABRT, unix.SIGXCPU}

// relay makes the program receive each signal once. One that is sent to the process group, as Ctrl-C is,
// reaches it without our help; one that is sent to the recorder alone must be passed on. A signal does
// not say which it is, so a witness process in the same group reports the ones that it got too.
type relay struct {
	caught    chan os.Signal
	witnessed *os.File
	witness   int
	late      chan struct{} // a signal came after the program had ended
}

func catchSignals(inherited []int) *relay {
	r := &relay{caught: make(chan os.Signal, 64), late: make(chan struct{}, 1)}
	// The program inherits an ignored signal, and a handled one goes back to its default. Go remembers
	// only whether we were started ignoring SIGHUP and SIGINT; a shell's & ignores SIGQUIT with the latter.
	ignored := map[os.Signal]bool{unix.SIGHUP: signal.Ignored(unix.SIGHUP), unix.SIGINT: signal.Ignored(unix.SIGINT), unix.SIGQUIT: signal.Ignored(unix.SIGINT)}
	for _, s := range passedOn {
		if ignored[s] {
			signal.Ignore(s)
		} else {
			signal.Notify(r.caught, s)
		}
	}
	r.startWitness(inherited)
	return r
}

func (r *relay) stop() {
	signal.Stop(r.caught)
	if r.witness > 0 {
		unix.Kill(r.witness, unix.SIGKILL)
		unix.Wait4(r.witness, nil, 0, nil)
	}
}

func (r *relay) forwardTo(program *os.Process) {
	signal.Notify(r.caught, passedOn...) // now the ignored ones too, which the program may handle
	// A summary that nobody reads must not change the exit status.
	signal.Ignore(unix.SIGPIPE)
	go func() {
		seen := map[syscall.Signal]time.Time{}
		for s := range r.caught {
			if program.Signal(syscall.Signal(0)) == os.ErrProcessDone {
				select {
				case r.late <- struct{}{}:
				default:
				}
			} else if !r.wasWitnessed(s.(syscall.Signal), seen) {
				program.Signal(s)
			} else if group, _ := unix.Getpgid(program.Pid); group == program.Pid {
				// Untraced, it would have led the group that the signal was sent to, as timeout expects.
				unix.Kill(-group, s.(syscall.Signal))
			}
		}
	}()
}

// wasWitnessed waits a moment for the witness. seen keeps its reports of other signals.
func (r *relay) wasWitnessed(s syscall.Signal, seen map[syscall.Signal]time.Time) bool {
	const patience = 100 * time.Millisecond
	if r.witnessed == nil {
		return false
	}
	r.witnessed.SetReadDeadline(time.Now().Add(patience))
	for report := make([]byte, 64); time.Since(seen[s]) > 10*patience; {
		n, err := r.witnessed.Read(report)
		if err != nil {
			return false
		}
		for _, number := range report[:n] {
			seen[syscall.Signal(number)] = time.Now()
		}
	}
	delete(seen, s)
	return true
}

// witnessPlan is all that the witness needs, prepared before the fork.
type witnessPlan struct {
	parent, reports uintptr
	signals         uint64
	close           []int
	commandLine     []byte
	name            [16]byte
	report          byte
}

func (r *relay) startWitness(inherited []int) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return
	}
	defer writer.Close()
	plan := &witnessPlan{parent: uintptr(os.Getpid()), reports: writer.Fd(), close: inherited}
	copy(plan.name[:], "signal-witness")
	for _, s := range passedOn {
		plan.signals |= 1 << (s.(syscall.Signal) - 1)
	}
	// os.Args is the memory that ps shows. Blanked, it keeps pkill -f from hitting the witness with the recorder.
	size := 0
	for _, argument := range os.Args {
		size += len(argument) + 1
	}
	plan.commandLine = unsafe.Slice(unsafe.StringData(os.Args[0]), min(size, size*len(os.Args[0])))

	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var before unix.Sigset_t
	unix.PthreadSigmask(unix.SIG_SETMASK, &unix.Sigset_t{Val: [16]uint64{^uint64(0)}}, &before)
	r.witness, r.witnessed = forkWitness(plan), reader
	unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil)
}

// forkWitness returns the child's id. The child has no Go runtime, so it makes only raw system calls.
//
//go:nosplit
//go:norace
func forkWitness(plan *witnessPlan) int {
	pid, _, errno := syscall.RawSyscall6(unix.SYS_CLONE, uintptr(unix.SIGCHLD), 0, 0, 0, 0, 0)
	if errno != 0 {
		return 0
	} else if pid != 0 {
		return int(pid)
	}
	syscall.RawSyscall6(unix.SYS_PRCTL, unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL), 0, 0, 0, 0)
	syscall.RawSyscall6(unix.SYS_PRCTL, unix.PR_SET_NAME, uintptr(unsafe.Pointer(&plan.name)), 0, 0, 0, 0)
	clear(plan.commandLine)
	for _, fd := range plan.close {
		syscall.RawSyscall6(unix.SYS_CLOSE, uintptr(fd), 0, 0, 0, 0, 0)
	}
	for {
		if parent, _, _ := syscall.RawSyscall6(unix.SYS_GETPPID, 0, 0, 0, 0, 0, 0); parent != plan.parent {
			syscall.RawSyscall6(unix.SYS_EXIT_GROUP, 0, 0, 0, 0, 0, 0)
		}
		if number, _, errno := syscall.RawSyscall6(unix.SYS_RT_SIGTIMEDWAIT, uintptr(unsafe.Pointer(&plan.signals)), 0, 0, 8, 0, 0); errno == 0 {
			plan.report = byte(number)
			syscall.RawSyscall6(unix.SYS_WRITE, plan.reports, uintptr(unsafe.Pointer(&plan.report)), 1, 0, 0, 0)
		}
	}
}

// DieLike ends this process by the signal that killed the program. Otherwise it returns the program's exit status.
func DieLike(status syscall.WaitStatus) int {
	if !status.Signaled() {
		return status.ExitStatus()
	}
	// The core that matters is the program's.
	unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0)
	var action [4]uintptr // SIG_DFL
	unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(status.Signal()), uintptr(unsafe.Pointer(&action)), 0, 8, 0, 0)
	unix.Kill(os.Getpid(), status.Signal())
	time.Sleep(100 * time.Millisecond)
	return 128 + int(status.Signal())
}
