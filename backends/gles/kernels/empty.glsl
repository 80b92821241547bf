// Comes last in a batch, so that its receipt vouches for the copies before it.

void run() {}
