//go:build ignore

/* Reports the forks, execs and exits of each run's cgroup to that run's ring buffer.
 *
 * The programs are attached once a boot and serve every run. For any other process on the host
 * they cost one failed map lookup, and read nothing.
 *
 * A supervisor gets only the ring and the verdicts of its own slot. The other maps serve all users,
 * and stay with root. */

#include "kernel.h"
#include "creator.bpf.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

enum limit {
	LIMIT_RUNS = 1024,
	LIMIT_RING = 512 * 1024,
	LIMIT_PATH = 4096,
	LIMIT_NAME = 256,
	LIMIT_ARGS = 16384,
	LIMIT_BLOCK = 64,	  /* bytes hashed at a time */
	LIMIT_VERDICTS = 4096,	  /* execs of one run that are under way at once */
	LIMIT_QUIET_MILLIS = 40, /* least time between two wake-ups that are not urgent */
};

enum kind { KIND_FORK = 1, KIND_EXEC, KIND_EXIT };

enum flag {
	FLAG_LAST = 1,	  /* exit: the process has no thread left */
	FLAG_OVER_LIMIT = 2, /* fork: the run is past its limit of tasks */
	FLAG_JUDGED = 4,  /* exec: it is what the gate judged */
	FLAG_SCRIPT = 8,  /* exec: the kernel put an interpreter in place of argv[0] */
	FLAG_SWAPPED = 16, /* exec: it is not what the gate judged, and was killed */
	FLAG_DIR_CUT = 32, /* exec: the folder's name lacks its start */
};

struct header {
	__u64 cgroup;
	__u64 time;
	enum kind kind;
	enum flag flags;
	__u32 pid;    /* the process; at a fork, the new one */
	__u32 tid;
	__u32 parent; /* fork: the process that forked */
	__u32 group;  /* exec: the process group */
	__u32 status; /* exit: as wait reports it */
	__u32 lost;   /* events dropped since the run began */
};

struct exec_event {
	struct header header;
	__u32 path_len;
	__u32 dir_len;
	__u32 args_len;
	__u32 args_total;
	/* Then the path, the folder's names from the innermost out, and argv; each ends in a NUL. */
};

struct run {
	__u64 last_wake;
	__u32 slot;
	__u32 pid_ns; /* the inode of the supervisor's pid namespace, in which all ids are given */
	__u32 level;  /* that namespace's depth plus one, once found */
	__u32 init;
	__u32 harness; /* the first process to exec */
	__u32 spare_harness;
	__s32 tasks;
	__s32 max_tasks;
	__u32 lost;
	__u32 unused;
};

struct process_key {
	__u64 cgroup;
	__u64 pid;
};

/* An exec that the gate let through, as SipHash-2-4 digests of its path, argv[0] and argv[1:]. */
struct verdict {
	__u64 key[2];
	__u64 path_digest;
	__u64 first_digest;
	__u64 rest_digest;
	__u32 first_len;
	__u32 rest_len;
};

/* Loop state lives here and not on the stack, where the verifier would follow every iteration. */
struct scratch {
	__u64 v[4];
	__u64 from;
	__u32 size;
	__u32 left;
	__u32 unreadable;
	__u64 mount;
	__u64 dentry;
	__u64 root_mount;
	__u64 root_dentry;
	struct exec_event event;
	char text[2 * LIMIT_PATH + LIMIT_NAME + LIMIT_ARGS];
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, LIMIT_RUNS);
	__type(key, __u64);
	__type(value, struct run);
} runs SEC(".maps");

struct ring {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, LIMIT_RING);
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, LIMIT_RUNS);
	__type(key, __u32);
	__array(values, struct ring);
} rings SEC(".maps");

/* LRU, so that what a killed run leaves behind can never fill it. */
struct slot_verdicts {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, LIMIT_VERDICTS);
	__uint(key_size, sizeof(struct process_key));
	__uint(value_size, sizeof(struct verdict));
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, LIMIT_RUNS);
	__type(key, __u32);
	__array(values, struct slot_verdicts);
} verdicts SEC(".maps");

/* The tasks whose current event the first program of a pair has taken. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 16384);
	__type(key, __u64);
	__type(value, __u32);
} taken SEC(".maps");

/* One for trace_exec and one for its spare: the kernel never enters a program twice at once on one CPU. */
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 2);
	__type(key, __u32);
	__uint(value_size, sizeof(struct scratch));
} scratches SEC(".maps");

/* Keeps these types in the object, for bpf2go. */
const struct exec_event *unused_event __attribute__((unused));
const struct process_key *unused_key __attribute__((unused));
const struct verdict *unused_verdict __attribute__((unused));
const enum limit *unused_limit __attribute__((unused));

static __always_inline struct upid *upid_at(struct pid *pid, __u32 level)
{
	return (void *)pid + bpf_core_field_offset(pid->numbers) + level * bpf_core_type_size(struct upid);
}

static __always_inline void find_level(struct run *run, struct pid *pid)
{
	__u32 deepest = pid->level;

	for (__u32 level = 0; level <= MAX_PID_NS_LEVEL && level <= deepest; level++) {
		struct upid *upid = upid_at(pid, level);

		if (BPF_CORE_READ(upid, ns, ns.inum) == run->pid_ns) {
			run->level = level + 1;
			return;
		}
	}
}

/* bpf_get_ns_current_pid_tgid will not do: it answers only for a task's innermost namespace. */
static __always_inline __u32 number(struct run *run, struct pid *pid)
{
	struct upid *upid = upid_at(pid, run->level - 1);

	return BPF_CORE_READ(pid, level) < run->level - 1 ? 0 : BPF_CORE_READ(upid, nr);
}

static __always_inline __u32 pid_of(struct run *run, struct task_struct *task)
{
	return number(run, BPF_CORE_READ(task, signal, pids[PIDTYPE_TGID]));
}

/* Newer kernels can preempt a program, and until it resumes they skip it for every other task on
 * that CPU. So each program has a spare, attached after it, which takes what the first did not. */
#define WITH_SPARE(name, tracepoint)                                            \
	SEC(tracepoint) int trace_##name(__u64 *args) { return on_##name(args, 0); } \
	SEC(tracepoint) int trace_##name##_spare(__u64 *args) { return on_##name(args, 1); }

static __always_inline int take_event(__u32 spare)
{
	__u64 current = bpf_get_current_pid_tgid();

	if (spare)
		return bpf_map_delete_elem(&taken, &current) != 0;
	return bpf_map_update_elem(&taken, &current, &spare, 0) == 0;
}

/* Finds the run of a task, and starts an event about it. The current task's cgroup will not do,
 * because the monitor forks into the run's cgroup from outside. */
static __always_inline struct run *begin(struct header *header, enum kind kind, struct task_struct *task, __u32 spare)
{
	__u64 cgroup = task->cgroups->dfl_cgrp->kn->id;
	struct run *run = bpf_map_lookup_elem(&runs, &cgroup);

	if (!run || !take_event(spare))
		return NULL;
	if (!run->level)
		find_level(run, task->thread_pid);
	*header = (struct header){
		.cgroup = cgroup,
		.time = bpf_ktime_get_ns(),
		.kind = kind,
		.pid = pid_of(run, task),
		.tid = number(run, BPF_CORE_READ(task, thread_pid)),
		.lost = run->lost,
	};
	return header->pid == run->init ? NULL : run;
}

static __always_inline void send(struct run *run, struct header *header, __u64 size, int urgent)
{
	void *ring = bpf_map_lookup_elem(&rings, &run->slot);
	__u64 wake = BPF_RB_NO_WAKEUP;

	if (!ring)
		return;
	if (urgent || header->time - run->last_wake > LIMIT_QUIET_MILLIS * 1000000ULL ||
	    bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA) > LIMIT_RING / 8) {
		run->last_wake = header->time;
		wake = BPF_RB_FORCE_WAKEUP;
	}
	if (bpf_ringbuf_output(ring, header, size, wake))
		__sync_fetch_and_add(&run->lost, 1);
}

/* This runs before the new task is first woken, so its event precedes all that it does. */
static __always_inline int on_fork(__u64 *args, __u32 spare)
{
	struct task_struct *parent = (void *)args[0], *child = (void *)args[1];
	struct header header;
	struct run *run = begin(&header, KIND_FORK, child, spare);

	if (!run)
		return 0;
	header.parent = pid_of(run, parent);
	__sync_fetch_and_add(&run->tasks, 1);
	if (run->tasks > run->max_tasks) {
		/* No tracepoint can fail a fork. One death for each birth at least stops the growth. */
		header.flags = FLAG_OVER_LIMIT;
		if (header.parent != run->init && !(run->spare_harness && header.parent == run->harness))
			bpf_send_signal(SIGKILL);
	}
	send(run, &header, sizeof(header), header.flags);
	return 0;
}

/* This runs before the task's id can be used again. */
static __always_inline int on_exit(__u64 *args, __u32 spare)
{
	struct task_struct *task = (void *)args[0];
	struct signal_struct *signal = task->signal;
	struct header header;
	struct run *run = begin(&header, KIND_EXIT, task, spare);

	if (!run)
		return 0;
	__sync_fetch_and_add(&run->tasks, -1);
	if (!signal->live.counter) {
		struct process_key key = { header.cgroup, header.pid };
		void *own = bpf_map_lookup_elem(&verdicts, &run->slot);

		if (own)
			bpf_map_delete_elem(own, &key);
		header.flags = FLAG_LAST;
		header.status = signal->flags & SIGNAL_GROUP_EXIT ? signal->group_exit_code : task->exit_code;
	}
	send(run, &header, sizeof(header), 0);
	return 0;
}

#define ROTATE(x, n) ((x) << (n) | (x) >> (64 - (n)))

static __always_inline void sip_round(__u64 v[4])
{
	v[0] += v[1], v[1] = ROTATE(v[1], 13) ^ v[0], v[0] = ROTATE(v[0], 32);
	v[2] += v[3], v[3] = ROTATE(v[3], 16) ^ v[2];
	v[0] += v[3], v[3] = ROTATE(v[3], 21) ^ v[0];
	v[2] += v[1], v[1] = ROTATE(v[1], 17) ^ v[2], v[2] = ROTATE(v[2], 32);
}

static __always_inline void sip_word(__u64 v[4], __u64 word)
{
	v[3] ^= word;
	sip_round(v);
	sip_round(v);
	v[0] ^= word;
}

struct hashing {
	struct scratch *scratch;
	__u64 from_user;
};

/* Hashes the next block. A block that is not full is the last, and its last word carries the length. */
static long hash_block(__u32 index, struct hashing *job)
{
	struct scratch *s = job->scratch;
	__u64 v[4] = { s->v[0], s->v[1], s->v[2], s->v[3] };
	__u64 block[LIMIT_BLOCK / 8] = {};
	__u64 size = s->left;

	if (size > LIMIT_BLOCK)
		size = LIMIT_BLOCK;
	if (job->from_user ? bpf_probe_read_user(block, size, (void *)s->from) :
			     bpf_probe_read_kernel(block, size, (void *)s->from))
		s->unreadable = 1;
	s->from += size;
	s->left -= size;
	for (__u64 i = 0; i < LIMIT_BLOCK / 8 && i <= size / 8; i++)
		sip_word(v, i < size / 8 ? block[i] : block[i] | (__u64)s->size << 56);
	s->v[0] = v[0], s->v[1] = v[1], s->v[2] = v[2], s->v[3] = v[3];
	return 0;
}

/* SipHash-2-4 of the bytes at an address. */
static __always_inline __u64 siphash(struct scratch *s, const __u64 key[2], __u64 from, __u32 size, int from_user)
{
	struct hashing job = { s, from_user };

	s->v[0] = key[0] ^ 0x736f6d6570736575, s->v[1] = key[1] ^ 0x646f72616e646f6d;
	s->v[2] = key[0] ^ 0x6c7967656e657261, s->v[3] = key[1] ^ 0x7465646279746573;
	s->from = from;
	s->size = s->left = size;
	bpf_loop(size / LIMIT_BLOCK + 1, hash_block, &job, 0);
	s->v[2] ^= 0xff;
	for (int i = 0; i < 4; i++)
		sip_round(s->v);
	return s->v[0] ^ s->v[1] ^ s->v[2] ^ s->v[3];
}

/* Compares an exec with what the gate judged. Zero means that there is nothing to compare. */
static __always_inline enum flag compare(struct scratch *s, struct run *run, struct linux_binprm *bprm, __u64 args_start)
{
	struct process_key key = { s->event.header.cgroup, s->event.header.pid };
	void *own = bpf_map_lookup_elem(&verdicts, &run->slot);
	__u64 filename = (__u64)BPF_CORE_READ(bprm, filename), differs;
	int script = (__u64)BPF_CORE_READ(bprm, interp) != filename;
	__u32 total = s->event.args_total, first_len, rest_len;
	struct verdict *verdict;

	if (!own || !(verdict = bpf_map_lookup_elem(own, &key)))
		return 0;
	first_len = verdict->first_len, rest_len = verdict->rest_len;
	if (total < rest_len || (!script && total - rest_len != first_len))
		return FLAG_SWAPPED;
	s->unreadable = 0;
	differs = siphash(s, verdict->key, filename, s->event.path_len, 0) ^ verdict->path_digest;
	differs |= siphash(s, verdict->key, args_start + total - rest_len, rest_len, 1) ^ verdict->rest_digest;
	if (!script)
		differs |= siphash(s, verdict->key, args_start, first_len, 1) ^ verdict->first_digest;
	bpf_map_delete_elem(own, &key);
	if (s->unreadable)
		return 0;
	if (differs)
		return FLAG_SWAPPED;
	return script ? FLAG_JUDGED | FLAG_SCRIPT : FLAG_JUDGED;
}

/* Takes one step from the folder toward the root. bpf_d_path is not allowed at a tracepoint. */
static long climb(__u32 index, struct scratch **context)
{
	struct scratch *s = *context;
	struct mount *mount = (void *)s->mount, *above;
	struct dentry *dentry = (void *)s->dentry;
	__u64 at = (__u64)s->event.path_len + s->event.dir_len;
	long size;

	if (s->dentry == s->root_dentry && s->mount == s->root_mount) {
		s->event.header.flags &= ~FLAG_DIR_CUT;
		return 1;
	}
	if (dentry == BPF_CORE_READ(mount, mnt.mnt_root)) {
		above = BPF_CORE_READ(mount, mnt_parent);
		s->dentry = (__u64)BPF_CORE_READ(mount, mnt_mountpoint);
		s->mount = (__u64)above;
		return above == mount;
	}
	s->dentry = (__u64)BPF_CORE_READ(dentry, d_parent);
	if (s->dentry == (__u64)dentry || at > 2 * LIMIT_PATH)
		return 1;
	size = bpf_probe_read_kernel_str(s->text + at, LIMIT_NAME, BPF_CORE_READ(dentry, d_name.name));
	if (size <= 0)
		return 1;
	s->event.dir_len += size;
	return 0;
}

static __always_inline void read_dir(struct scratch *s, struct task_struct *task)
{
	struct fs_struct *fs = BPF_CORE_READ(task, fs);
	__u64 inner = bpf_core_field_offset(((struct mount *)0)->mnt);

	s->mount = (__u64)BPF_CORE_READ(fs, pwd.mnt) - inner;
	s->dentry = (__u64)BPF_CORE_READ(fs, pwd.dentry);
	s->root_mount = (__u64)BPF_CORE_READ(fs, root.mnt) - inner;
	s->root_dentry = (__u64)BPF_CORE_READ(fs, root.dentry);
	s->event.header.flags |= FLAG_DIR_CUT;
	s->event.dir_len = 0;
	bpf_loop(LIMIT_PATH, climb, &s, 0);
}

/* Here argv lies in the new address space, where no other thread can rewrite it, and a signal
 * arrives before the program's first instruction. */
static __always_inline int on_exec(__u64 *args, __u32 spare)
{
	struct task_struct *task = (void *)args[0];
	struct linux_binprm *bprm = (void *)args[2];
	struct header header;
	struct run *run = begin(&header, KIND_EXEC, task, spare);
	__u64 args_start, at, size;
	struct scratch *s;
	enum flag outcome;
	long path_len;

	if (!run || !(s = bpf_map_lookup_elem(&scratches, &spare)))
		return 0;
	if (!run->harness)
		run->harness = header.pid;
	header.group = number(run, BPF_CORE_READ(task, signal, pids[PIDTYPE_PGID]));
	s->event.header = header;

	path_len = bpf_probe_read_kernel_str(s->text, LIMIT_PATH, BPF_CORE_READ(bprm, filename));
	s->event.path_len = path_len > 0 ? path_len : 0;
	args_start = task->mm->arg_start;
	s->event.args_total = task->mm->arg_end - args_start;
	outcome = compare(s, run, bprm, args_start);
	if (outcome == FLAG_SWAPPED)
		bpf_send_signal(SIGKILL);
	s->event.header.flags = outcome;
	read_dir(s, task);

	at = (__u64)s->event.path_len + s->event.dir_len;
	size = s->event.args_total;
	if (size > LIMIT_ARGS)
		size = LIMIT_ARGS;
	if (at > 2 * LIMIT_PATH + LIMIT_NAME)
		return 0; /* cannot happen, but the verifier wants to know */
	s->event.args_len = bpf_probe_read_user(s->text + at, size, (void *)args_start) ? 0 : size;
	send(run, &s->event.header, sizeof(s->event) + at + size, outcome != FLAG_JUDGED);
	return 0;
}

WITH_SPARE(fork, "tp_btf/sched_process_fork")
WITH_SPARE(exit, "tp_btf/sched_process_exit")
WITH_SPARE(exec, "tp_btf/sched_process_exec")
