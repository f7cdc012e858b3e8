"""What a fitted, row-wise step computes, as a small tree that every runtime can run."""
