// Compilers describe this class only where its constructor and its virtual table are.
struct Job {
    explicit Job(int id);
    virtual ~Job();
    int id;
};
