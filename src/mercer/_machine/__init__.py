"""The machine: compiling, vectors, threads, memory, and what the operating system may do to a process."""
